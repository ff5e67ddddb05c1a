"""TCP sockets that belong to a host's network namespace, for a test to use directly."""

import socket
import struct
from contextlib import suppress

from harness.host import Host, succeeded
from harness.process import PATIENCE

_HAND_OVER = """
import socket, sys
made = [socket.socket(int(sys.argv[2])) for _ in range(64)]
with socket.socket(socket.AF_UNIX) as door:
    door.connect(sys.argv[1])
    socket.send_fds(door, [b"."], [each.fileno() for each in made])
"""


class Sockets:
    """On the host's loopback unless told otherwise. Every call on one has a deadline."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._spare: dict[int, list[socket.socket]] = {socket.AF_INET: [], socket.AF_INET6: []}
        self._given: list[socket.socket] = []

    def _fetch(self, family: int) -> None:
        path = self._host.home / "door"
        with socket.socket(socket.AF_UNIX) as door:
            door.bind(str(path))
            path.chmod(0o777)
            door.listen()
            succeeded(self._host.run(["python3", "-c", _HAND_OVER, path, int(family)]))
            with door.accept()[0] as visitor:
                numbers = socket.recv_fds(visitor, 1, 64)[1]
        path.unlink()
        self._spare[family] = [socket.socket(fileno=number) for number in numbers]

    def _new(self, address: str) -> socket.socket:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        if not self._spare[family]:
            self._fetch(family)
        self._given.append(self._spare[family].pop())
        self._given[-1].settimeout(PATIENCE)
        return self._given[-1]

    def listen(self, port: int, address: str = "127.0.0.1") -> socket.socket:
        listener = self._new(address)
        listener.bind((address, port))
        listener.listen(128)
        return listener

    def accept(self, listener: socket.socket) -> socket.socket:
        return self.accept_from(listener)[0]

    def accept_from(self, listener: socket.socket) -> tuple[socket.socket, tuple[str, int]]:
        """With the peer's address, which a socket forgets when it is reset."""
        accepted, peer = listener.accept()
        self._given.append(accepted)
        accepted.settimeout(PATIENCE)
        return accepted, peer[:2]

    def connect(self, port: int, address: str = "127.0.0.1",
                source: tuple[str, int] | None = None) -> socket.socket:
        client = self._new(address)
        if source:
            client.bind(source)
        # A server that refuses its client may reset it before this thread has run again.
        with suppress(ConnectionResetError):
            client.connect((address, port))
        return client

    def close(self) -> None:
        for each in sum(self._spare.values(), self._given):
            each.close()


def receive(source: socket.socket, count: int = 1 << 40) -> bytes:
    """That many bytes, or all up to the end."""
    data = bytearray()
    while len(data) < count and (more := source.recv(min(count - len(data), 1 << 20))):
        data += more
    return bytes(data)


def assert_ends(connection: socket.socket) -> None:
    """In order or by a reset, with no more bytes."""
    with suppress(ConnectionResetError):
        assert receive(connection, 1) == b""


def reset(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()
