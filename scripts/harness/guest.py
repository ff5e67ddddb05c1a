"""Linux with its own RDMA stack, in the emulated guest of scripts/kernel-peer."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.host import Listener, TcpListener, succeeded
from harness.process import PATIENCE, Command, Process

KERNEL_PEER = Path(__file__).parents[1] / "kernel-peer"
NAME = f"weft-guest-{os.getpid()}"
ENVIRONMENT = {**os.environ, "KERNEL_PEER_NAME": NAME}
# The first boot downloads a kernel, and may compile siw.
BOOT_PATIENCE = 1200.0


@contextmanager
def booted(driver: str, processors: int = 1) -> Iterator[None]:
    """One at a time. It caches what it sees of our files, so they must be final by now."""
    settings = {**ENVIRONMENT, "KERNEL_PEER_CPUS": str(processors)}
    booting = Process([KERNEL_PEER], ["up", driver], settings)
    try:
        succeeded(booting.finish(BOOT_PATIENCE))
        yield
    finally:
        booting.stop()
        succeeded(Process([KERNEL_PEER], ["down"], settings).finish())


def emulator_pid() -> int:
    """Its network namespace is the other end of the guest's link."""
    return int(Path(f"/run/kernel-peer/{NAME}/pid").read_text())


class Guest:
    """Runs programs as root in the guest that is booted, behind the launcher `enter`."""

    address = "10.77.0.2"
    address6 = "fd77::2"

    def __init__(self, enter: Command = ()) -> None:
        self.processes: list[Process] = []
        self._launcher: Command = [KERNEL_PEER, "guest", *enter, "timeout", int(PATIENCE)]

    def start(self, command: Command) -> Process:
        self.processes.append(Process(self._launcher, command, ENVIRONMENT))
        return self.processes[-1]

    def serve(self, command: Command, listener: Listener) -> Process:
        """Starts a server and returns once it listens."""
        server = self.start(command)
        if isinstance(listener, TcpListener):
            probe = f"ss -Hltn sport = {listener.port} | grep -q ."
        else:
            probe = f"rdma resource show cm_id | grep -q 'LISTEN.*:{listener.port} '"
        succeeded(self.start(["sh", "-c", f"until {probe}; do sleep 0.05; done"]).finish())
        return server

    def close(self) -> None:
        """Unlike SIGKILL, SIGTERM lets kernel-peer end the program in the guest."""
        for process in self.processes:
            if process.so_far().status is None:
                os.kill(process.pid, signal.SIGTERM)
            process.finish()
