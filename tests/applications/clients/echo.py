"""Python's own sockets, as an echo server or its client: echo.py serve|ask ADDRESS PORT."""

import random
import socket
import sys

role, address = sys.argv[1], (sys.argv[2], int(sys.argv[3]))
if role == "serve":
    with socket.create_server(address) as listener, listener.accept()[0] as peer:
        while data := peer.recv(1 << 16):
            peer.sendall(data)
else:
    with socket.create_connection(address) as peer:
        for size in range(1, 60_000, 997):
            data = random.Random(size).randbytes(size)
            peer.sendall(data)
            assert peer.makefile("rb").read(size) == data
    print("every echo is right")
