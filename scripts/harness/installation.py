"""Weft installed where any user can read it, since the checkout may be private."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.process import Command


@dataclass(frozen=True)
class Installation:
    prefix: Path

    @property
    def weft(self) -> Path:
        return self.prefix / "bin/weft"

    @property
    def libraries(self) -> Path:
        return self.prefix / "lib/weft"

    def helper(self, name: str) -> Path:
        """One of the programs that are built for tests and benchmarks."""
        return self.prefix / "helpers" / name

    def run(self, command: Command, *options: str) -> Command:
        return [self.weft, "run", *options, "--", *command]


def open_to_all(folder: Path) -> None:
    """Undoes a strict umask."""
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)


@contextmanager
def installed(build: Path) -> Iterator[Installation]:
    with tempfile.TemporaryDirectory(prefix="weft-prefix-", dir="/tmp") as folder:
        prefix = Path(folder)
        subprocess.run(["cmake", "--install", build, "--prefix", prefix],
                       check=True, stdout=subprocess.DEVNULL)
        shutil.copytree(build / "helpers", prefix / "helpers")
        open_to_all(prefix)
        yield Installation(prefix)
