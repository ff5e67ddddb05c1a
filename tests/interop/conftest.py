"""Weft in a namespace and Linux's rxe in a QEMU guest. Each test runs with either as the server."""

import os
import signal
import subprocess
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.host import Host, TcpListener, succeeded
from harness.process import PATIENCE, Process

KERNEL_PEER = Path(__file__).parents[2] / "scripts/kernel-peer"
NAME = f"weft-interop-{os.getpid()}"
ENVIRONMENT = {**os.environ, "KERNEL_PEER_NAME": NAME}


class RxeSide:
    address = "10.77.0.2"

    def __init__(self):
        self.processes = []

    def start(self, command):
        launcher = [KERNEL_PEER, "guest", "timeout", int(PATIENCE)]
        self.processes.append(Process(launcher, command, ENVIRONMENT))
        return self.processes[-1]

    def serve(self, command, listener):
        server = self.start(command)
        if isinstance(listener, TcpListener):
            probe = f"ss -Hltn sport = {listener.port} | grep -q ."
        else:
            probe = f"rdma resource show cm_id | grep -q 'LISTEN.*:{listener.port} '"
        succeeded(self.start(["sh", "-c", f"until {probe}; do sleep 0.05; done"]).finish())
        return server

    def close(self):
        """Unlike SIGKILL, SIGTERM lets kernel-peer end the program in the guest."""
        for process in self.processes:
            if process.so_far().status is None:
                os.kill(process.pid, signal.SIGTERM)
            print(f"On rxe: {process.finish()}")


class WeftSide:
    address = "10.77.0.1"

    def __init__(self, installation):
        self._installation = installation
        qemu = Path(f"/run/kernel-peer/{NAME}/pid").read_text().strip()
        self._host = Host(["nsenter", "--target", qemu, "--net"], Path(f"/proc/{qemu}/net"))

    def start(self, command):
        return self._host.start(self._installation.run(command))

    def serve(self, command, listener):
        return self._host.serve(self._installation.run(command), listener)

    def close(self):
        for process in self._host.processes:
            print(f"On Weft: {process.stop()}")
        self._host.close()


@dataclass(frozen=True)
class Sides:
    server: RxeSide | WeftSide
    client: RxeSide | WeftSide

    def pair(self, server, client, listener, explained=False):
        """Gives both results. Weft must say nothing, unless the test provokes it."""
        serving = self.server.serve(server, listener)
        asked = succeeded(self.client.start(client).finish())
        results = succeeded(serving.finish()), asked
        assert explained or not any("weft:" in result.text for result in results)
        return results


@contextmanager
def booted():
    subprocess.run([KERNEL_PEER, "up", "rxe"], env=ENVIRONMENT, check=True)
    try:
        yield
    finally:
        subprocess.run([KERNEL_PEER, "down"], env=ENVIRONMENT, check=True)


@pytest.fixture(scope="session")
def guest(installation):
    """It boots after the installation exists, since it caches what it sees of our files."""
    with booted():
        yield


@pytest.fixture(params=["weft-serves", "rxe-serves"])
def sides(request, guest, installation):
    with closing(WeftSide(installation)) as ours, closing(RxeSide()) as theirs:
        yield Sides(ours, theirs) if request.param == "weft-serves" else Sides(theirs, ours)
