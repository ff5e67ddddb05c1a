"""A child process whose output is kept and whose every wait has a deadline."""

import contextlib
import os
import select
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

Command = Sequence[str | int | Path]
PATIENCE = 120.0


class Failed(Exception):
    """A program failed, hung, or ended before it was ready."""


@dataclass(frozen=True, repr=False)
class Result:
    command: str
    status: int | None  # negative for a signal; None while the process runs
    out: str
    err: str

    @property
    def text(self) -> str:
        return self.out + self.err

    def __repr__(self) -> str:
        return f"$ {self.command}\n{self.text}[status {self.status}]"


def _contents(file: IO[bytes]) -> str:
    # The child shares the file's offset, so reading must not move it.
    size = os.fstat(file.fileno()).st_size
    return os.pread(file.fileno(), size, 0).decode(errors="replace")


class Process:
    """`launcher` must exec its way to `command`, so that `pid` is the command's."""

    def __init__(self, launcher: Command, command: Command, env: Mapping[str, str],
                 interactive: bool = False) -> None:
        self._command = shlex.join(map(str, command))
        self._out = tempfile.TemporaryFile()
        self._err = tempfile.TemporaryFile()
        self._child = subprocess.Popen(
            [str(word) for word in (*launcher, *command)], env=env, start_new_session=True,
            stdin=subprocess.PIPE if interactive else subprocess.DEVNULL, bufsize=0,
            stdout=self._out, stderr=self._err)
        self.pid = self._child.pid
        self._ending = os.pidfd_open(self.pid)
        self._result: Result | None = None

    def _ends_within(self, seconds: float) -> bool:
        return bool(select.select([self._ending], [], [], seconds)[0])

    def so_far(self) -> Result:
        return self._result or Result(
            self._command, self._child.returncode, _contents(self._out), _contents(self._err))

    def await_condition(self, condition: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if (self._ends_within(0.005) and not condition()) or time.monotonic() > deadline:
                raise Failed(f"never saw {what}:\n{self.stop()}")

    def await_output(self, text: str) -> None:
        self.await_condition(lambda: text in self.so_far().text, repr(text))

    def ask(self, line: str) -> str:
        """Gives an interactive process one line, and returns the line that it answers with."""
        assert self._child.stdin is not None
        before = len(self.so_far().out)
        self._child.stdin.write(f"{line}\n".encode())
        self.await_condition(lambda: "\n" in self.so_far().out[before:], f"an answer to {line!r}")
        return self.so_far().out[before:].strip()

    def finish(self, timeout: float = PATIENCE) -> Result:
        if self._child.stdin is not None:
            self._child.stdin.close()
        if self._result is None and not self._ends_within(timeout):
            raise Failed(f"still running after {timeout:.0f} s:\n{self.stop()}")
        return self.stop()

    def stop(self) -> Result:
        """Kills whatever is left of the process and its group."""
        if self._result is None:
            # Until the child is reaped, no other group can have its number.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._child.wait()
            self._result = self.so_far()
            if self._child.stdin is not None:
                self._child.stdin.close()
            self._out.close()
            self._err.close()
            os.close(self._ending)
        return self._result
