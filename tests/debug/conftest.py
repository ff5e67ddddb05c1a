"""Runs the scenarios of clients/, each of which has a mistake and a corrected twin."""

import json

import pytest

from harness.host import CmListener, TcpListener

STOCK_PAIRS = [
    ("ibv_rc_pingpong -g 1 -c -n 200", "{server} {address}", TcpListener(18515)),
    ("ibv_rc_pingpong -g 1 -c -e -n 100", "{server} {address}", TcpListener(18515)),
    ("ibv_srq_pingpong -g 1 -n 200", "{server} {address}", TcpListener(18515)),
    ("ib_send_bw -F -n 200 -b", "{server} {address}", TcpListener(18515)),
    ("ib_read_bw -F -n 200", "{server} {address}", TcpListener(18515)),
    ("ib_write_lat -F -n 200", "{server} {address}", TcpListener(18515)),
    ("ucx_perftest", "{server} {address} -t tag_bw -s 65536 -n 200 -w 10", TcpListener(13337)),
    ("rdma_server", "rdma_client -s {address}", CmListener(7471)),
]


class Twins:
    def __init__(self, installation, host):
        self._installation = installation
        self._host = host
        self.program = installation.helper("twins")

    def command(self, scenario, *options):
        """`scenario` is a name, perhaps followed by " fixed"."""
        return self._installation.run([self.program, *scenario.split()], *options)

    def run(self, scenario, *options, **env):
        return self._host.run(self.command(scenario, *options), env)

    def check(self, scenario, *options):
        """Gives the result and the report."""
        result = self.run(scenario, "--report", "report.json", *options)
        return result, json.loads((self._host.home / "report.json").read_text())


@pytest.fixture
def twins(installation, host):
    return Twins(installation, host)


@pytest.fixture(params=STOCK_PAIRS, ids=lambda pair: pair[0].split()[0])
def stock_pair(request, host):
    """The server's words, the client's, and what shows that the server is ready."""
    server, client, listener = request.param
    return server.split(), client.format(server=server, address=host.ipv4).split(), listener


@pytest.fixture
def cli(installation, host):
    return lambda *words, **env: host.run([installation.weft, *words], env)


@pytest.fixture
def puppet(twins, host):
    """Starts a connected process that obeys lines. Its `rdma_pid` is not that of a supervisor."""
    def start(*options, launcher=()):
        command = twins.command("puppet", *options)
        process = host.start([*command[:-2], *launcher, *command[-2:]], interactive=True)
        process.await_condition(lambda: "\n" in process.so_far().out, "its PID")
        process.rdma_pid = int(process.so_far().out)
        return process

    return start
