"""A place where an ordinary user runs programs, and what can be seen of its listeners."""

import os
import pwd
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.process import PATIENCE, Command, Failed, Process, Result

SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"


@dataclass(frozen=True)
class TcpListener:
    port: int

    def exists(self, tables: Path) -> bool:
        listening = "0A"
        rows = (line.split() for table in tables.glob("tcp*")
                for line in table.read_text().splitlines())
        return any(row[1].endswith(f":{self.port:04X}") and row[3] == listening for row in rows)


@dataclass(frozen=True)
class CmListener:
    port: int
    space: str = "tcp"
    fabric: str = "default"

    def exists(self, tables: Path) -> bool:
        name = f"@weft/{self.fabric}/listen/{self.space}/{self.port}/"
        return name.encode() in (tables / "unix").read_bytes()


Listener = TcpListener | CmListener


class Host:
    """By default, the caller's own network namespace. Root's programs run as nobody."""

    def __init__(self, enter: Command = (), tables: Path = Path("/proc/self/net"),
                 ipv4: str = "127.0.0.1", ipv6: str = "::1", interface: str = "lo",
                 privileged: bool = False) -> None:
        self.ipv4 = ipv4
        self.ipv6 = ipv6
        self.interface = interface
        self.home = Path(tempfile.mkdtemp(prefix="weft-home-", dir="/tmp"))
        self.processes: list[Process] = []
        self.tables = tables
        self._launcher = list(enter)
        if os.geteuid() == 0 and not privileged:
            user = pwd.getpwnam("nobody")
            os.chown(self.home, user.pw_uid, user.pw_gid)
            self._launcher += [
                "setpriv", "--reuid", user.pw_uid, "--regid", user.pw_gid, "--clear-groups"]

    def start(self, command: Command, env: Mapping[str, str] | None = None,
              interactive: bool = False) -> Process:
        """Nothing of the caller's environment gets through, and `env` reaches no launcher."""
        variables = {"HOME": str(self.home), "TMPDIR": str(self.home), **(env or {})}
        launcher = [*self._launcher, "env", "--chdir", self.home,
                    *(f"{name}={value}" for name, value in variables.items())]
        self.processes.append(Process(launcher, command, {"PATH": SYSTEM_PATH}, interactive))
        return self.processes[-1]

    def run(self, command: Command, env: Mapping[str, str] | None = None,
            timeout: float = PATIENCE) -> Result:
        return self.start(command, env).finish(timeout)

    def serve(self, command: Command, listener: Listener,
              env: Mapping[str, str] | None = None) -> Process:
        """Starts a server and returns once it listens."""
        server = self.start(command, env)
        server.await_condition(lambda: listener.exists(self.tables), str(listener))
        return server

    def close(self) -> None:
        for process in self.processes:
            process.stop()
        shutil.rmtree(self.home)


def succeeded(result: Result) -> Result:
    if result.status != 0:
        raise Failed(str(result))
    return result
