"""Servers run on `host`, and their clients on `other`."""

import pytest

from harness.host import CmListener


@pytest.fixture
def other(host, add_host):
    return add_host()


class Streams:
    """stream_servers on one host, each known by its port, and one stream_client for them all."""

    def __init__(self, weft, installation, host, client_host, address, options=()):
        self._weft = weft
        self._host = host
        self._server = weft.command([installation.helper("stream_server"), address], options, False)
        self._rounds = {}
        self.servers = {}
        self.client = client_host.start(
            weft.command([installation.helper("stream_client"), address], options, False),
            interactive=True)

    def serve(self, port):
        self.servers[port] = self._host.serve([*self._server, port], CmListener(port))

    def connect(self, port, ack_timeout=18):
        assert self.client.ask(f"connect {port} {ack_timeout}") == "success"
        self._rounds[port] = 0

    def open(self, port, **how):
        self.serve(port)
        self.connect(port, **how)

    def run(self, port, rounds=7):
        """Seven rounds cover every message size."""
        assert self.client.ask(f"run {port} {rounds}") == "success"
        self._rounds[port] += rounds

    def close(self, port, own_mistake=None):
        """Gives the figures that the server printed."""
        assert self.client.ask(f"close {port}") == "success"
        lines = self._weft.clean(self.servers[port].finish(), own_mistake).out.splitlines()
        figures = {name: int(value) for name, value in map(str.split, lines)}
        assert figures["rounds"] == self._rounds[port]
        return figures


@pytest.fixture
def make_streams(weft, installation, host):
    def make(client_host, address=host.ipv4, options=()):
        return Streams(weft, installation, host, client_host, address, options)
    return make


@pytest.fixture
def streams(make_streams, other):
    return make_streams(other)
