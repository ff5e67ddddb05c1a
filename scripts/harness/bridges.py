"""`weft bridge`, alone or as a pair that carries a TCP service over RDMA."""

import os
import signal
from collections.abc import Sequence

from harness.host import Host, succeeded
from harness.installation import Installation
from harness.process import Process

WIRES = ["local", "roce", "iwarp"]


def start_bridge(installation: Installation, host: Host, kind: str, listen: str, to: str,
                 options: Sequence[str] = ()) -> Process:
    """Returns once it listens."""
    bridge = host.start([installation.weft, "bridge", kind, "--listen", listen, "--to", to,
                         *options])
    bridge.await_output("Listening on")
    return bridge


def stop_bridge(bridge: Process) -> str:
    """Requires a clean exit on SIGTERM, and gives what the bridge logged."""
    os.kill(bridge.pid, signal.SIGTERM)
    return succeeded(bridge.finish()).err


class BridgePair:
    """A TCP client of 127.0.0.1:`port` reaches the TCP server at 127.0.0.1:`server_port`.

    `near` is the client's bridge. It runs on `client_host`, by default the server's own host.
    `far` is the server's bridge.
    """

    def __init__(self, installation: Installation, host: Host, kind: str, wire: str,
                 server_port: int, *, port: int = 7001, rdma_port: int = 7002,
                 client_host: Host | None = None, options: Sequence[str] = ()) -> None:
        self.port = port
        self.rdma_url = f"rdma://{host.ipv4}:{rdma_port}"
        self._installation = installation
        self._host = host
        self._client_host = client_host or host
        self._kind = kind
        self._server_url = f"tcp://127.0.0.1:{server_port}"
        self._options = ["--wire", wire, *options]
        self.start_far()
        self.start_near()

    def start_near(self) -> None:
        self.near = start_bridge(self._installation, self._client_host, self._kind,
                                 f"tcp://127.0.0.1:{self.port}", self.rdma_url, self._options)

    def start_far(self, *options: str) -> None:
        """Call it again after `far.stop()`, which breaks every RDMA connection."""
        self.far = start_bridge(self._installation, self._host, self._kind, self.rdma_url,
                                self._server_url, [*self._options, *options])

    def await_idle(self) -> None:
        """Waits until no TCP connection is open on either host, and so no session."""
        listening, waiting = "0A", "06"

        def is_idle() -> bool:
            return all(line.split()[3] in (listening, waiting)
                       for host in (self._host, self._client_host)
                       for line in (host.tables / "tcp").read_text().splitlines()[1:])

        self.near.await_condition(is_idle, "the last connection end")

    def stop(self) -> str:
        """Requires a clean exit of both, and gives what they logged."""
        return stop_bridge(self.near) + stop_bridge(self.far)
