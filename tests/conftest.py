"""Fixtures for the tests that run programs: an installed Weft, and a fresh host for each test."""

import re
from contextlib import closing
from pathlib import Path

import pytest

from harness.host import succeeded
from harness.installation import installed
from harness.network import Network


def pytest_addoption(parser):
    parser.addoption("--build-dir", type=Path, default=Path(__file__).parents[1] / "build",
                     help="a release build made with -DWEFT_TESTS=ON")
    parser.addoption("--run-with", type=str.split, default=[], metavar="OPTIONS",
                     help="further options of `weft run` for the stock programs")


@pytest.fixture(scope="session")
def build(pytestconfig):
    return pytestconfig.getoption("--build-dir").resolve()


@pytest.fixture(scope="session")
def installation(build):
    with installed(build) as result:
        yield result


@pytest.fixture
def mtu():
    """A test may give another as a parameter."""
    return 9000


@pytest.fixture
def lab_shape():
    """The number of hosts, and further options of `weft lab`. A test may give others."""
    return [3]


@pytest.fixture
def network(installation, lab_shape, mtu):
    with closing(Network(installation, *lab_shape, "--mtu", mtu)) as result:
        yield result


@pytest.fixture
def add_host(network):
    """Each host has a network namespace of its own, so servers can keep their default ports."""
    hosts = []

    def add():
        hosts.append(network.add_host())
        return hosts[-1]

    yield add
    # pytest shows this only for a failed test, where the other side often has the cause.
    for host in hosts:
        for process in host.processes:
            print(f"On {host.ipv4}: {process.stop()}")


@pytest.fixture
def host(add_host):
    return add_host()


class Weft:
    """Runs programs that must succeed without a word from Weft."""

    def __init__(self, installation, host, options=()):
        self._installation = installation
        self._host = host
        self._options = options

    def command(self, command, options=(), traffic=True):
        return self._installation.run(
            command, *self._options, *options, *["--require-traffic"] * traffic)

    @staticmethod
    def clean(result, own_mistake=None):
        """`own_mistake` is in each line that a bug of the program itself earns."""
        for line in re.findall("weft: .*", succeeded(result).text):
            assert own_mistake and own_mistake in line
        return result

    def run(self, command, env=None, timeout=120, own_mistake=None, place=None, **how):
        result = (place or self._host).run(self.command(command, **how), env, timeout)
        return self.clean(result, own_mistake)

    def pair(self, server, client, listener, env=None, own_mistake=None, client_host=None, **how):
        """Gives the results of the server and of the client."""
        serving = self._host.serve(self.command(server, **how), listener, env)
        asked = (client_host or self._host).run(self.command(client, **how), env)
        self.clean(asked, own_mistake)
        return self.clean(serving.finish(), own_mistake), asked


@pytest.fixture
def weft(installation, host, pytestconfig):
    return Weft(installation, host, pytestconfig.getoption("--run-with"))
