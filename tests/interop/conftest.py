"""Weft in a namespace and Linux's rxe or siw in a QEMU guest, with either as the server."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.guest import Guest, booted, emulator_pid
from harness.host import Host, TcpListener, succeeded


class WeftSide:
    address = "10.77.0.1"
    address6 = "fd77::1"

    def __init__(self, installation, driver):
        self._installation = installation
        self.options = ["--wire", "iwarp"] if driver == "siw" else []
        qemu = emulator_pid()
        self._host = Host(["nsenter", "--target", qemu, "--net"], Path(f"/proc/{qemu}/net"))

    def start(self, command, interactive=False):
        command = self._installation.run(command, *self.options)
        return self._host.start(command, interactive=interactive)

    def serve(self, command, listener, interactive=False):
        if "iwarp" in self.options:
            listener = TcpListener(listener.port)
        server = self.start(command, interactive)
        server.await_condition(lambda: listener.exists(self._host.tables), str(listener))
        return server

    def close(self):
        for process in self._host.processes:
            print(f"On Weft: {process.stop()}")
        self._host.close()


@dataclass(frozen=True)
class Sides:
    server: Guest | WeftSide
    client: Guest | WeftSide

    def pair(self, server, client, listener, explained=False):
        """Gives both results. Weft must say nothing, unless the test provokes it."""
        serving = self.server.serve(server, listener)
        asked = succeeded(self.client.start(client).finish())
        results = succeeded(serving.finish()), asked
        assert explained or not any("weft:" in result.text for result in results)
        return results


def pytest_generate_tests(metafunc):
    """A module lists the drivers that it meets in DRIVERS."""
    if "driver" in metafunc.fixturenames:
        metafunc.parametrize("driver", metafunc.module.DRIVERS, indirect=True, scope="module")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests that share a guest stay in one worker, so that it boots once."""
    for item in items:
        if "driver" in item.fixturenames:
            name = f"{item.path.stem}-{item.callspec.params['driver']}"
            item.add_marker(pytest.mark.xdist_group(name))


@pytest.fixture(scope="module")
def driver(request):
    return request.param


@pytest.fixture(scope="module")
def guest(installation, driver):
    """It boots after the installation exists."""
    with booted(driver):
        yield


@pytest.fixture
def ours(guest, installation, driver):
    with closing(WeftSide(installation, driver)) as side:
        yield side


@pytest.fixture
def linux(guest):
    with closing(Guest()) as side:
        yield side
    for process in side.processes:
        print(f"On Linux: {process.so_far()}")


@pytest.fixture(params=["weft-serves", "linux-serves"])
def sides(request, ours, linux):
    return Sides(ours, linux) if request.param == "weft-serves" else Sides(linux, ours)
