"""Current builds of real programs. Each test runs on one host and between two."""

import shutil
import subprocess
from pathlib import Path

import pytest

from harness import conda

ENVIRONMENTS = {
    "current": ["rdma-core>=65", "ucx>=1.22", "libfabric>=2.6", "openmpi>=5", "valkey-server"],
    "redis": ["redis-server"],
    "mpich": ["mpich>=5"],
    "pytorch": ["pytorch-cpu"],
}
DEBIAN_PACKAGES = ["ceph-osd", "qemu-system-x86", "nginx-light"]


def environment(name):
    return conda.environment(name, *ENVIRONMENTS[name])


@pytest.fixture(scope="session")
def current():
    return environment("current")


@pytest.fixture(scope="session")
def redis():
    return environment("redis")


@pytest.fixture(scope="session")
def mpich():
    return environment("mpich")


@pytest.fixture(scope="session")
def pytorch():
    return environment("pytorch")


@pytest.fixture(params=["one-host", "two-hosts"])
def other(request, host, add_host):
    """Where the client runs."""
    return host if request.param == "one-host" else add_host()


@pytest.fixture
def client_script(host):
    """Copies one of clients/ to where the hosts' user can read it."""
    def copy(name):
        host.home.chmod(0o755)
        path = Path(shutil.copy(Path(__file__).parent / "clients" / name, host.home))
        path.chmod(0o644)
        return path
    return copy


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("versions")
    for name, specs in ENVIRONMENTS.items():
        for package, version in conda.versions(name).items():
            if package in (spec.split(">")[0] for spec in specs):
                terminalreporter.write_line(f"{package}\t{version}")
    terminalreporter.write(subprocess.run(["dpkg-query", "--show", *DEBIAN_PACKAGES],
                                          capture_output=True, text=True).stdout)
