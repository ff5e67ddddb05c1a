"""The hosts of a `weft lab`, for programs that are started and watched from outside it.

The lab and each way into it end with a pipe from us, so all of them vanish however we end.
"""

import os
import shlex
import subprocess
from contextlib import ExitStack
from pathlib import Path

from harness.host import SYSTEM_PATH, Host
from harness.installation import Installation
from harness.process import Command, Failed

INTERFACE = "nic0"
LAB_FOLDER = "proc/fs/nfsd"


def _words(command: Command) -> list[str]:
    return [str(word) for word in command]


class Network:
    def __init__(self, weft: Installation, hosts: int, *options: str | int) -> None:
        """`options` are those of `weft lab` for its network."""
        self._holders: dict[Host, int] = {}
        self._cleanup = ExitStack()
        self._as_admin: Command = []
        self._as_user: Command = []
        as_root = [] if os.geteuid() == 0 else ["unshare", "--map-root-user"]
        self._lab = self._hold([*as_root, weft.weft, "lab", "--hosts", hosts, *options, "--"],
                               "exec sh")
        if as_root:
            self._as_admin = self._enter_user_namespace(self._lab.pid)
            # Programs share a second one, where they are not root and can still reach each other.
            self._as_user = self._enter_user_namespace(self._hold([
                *self._as_admin, "unshare",
                f"--map-user={os.geteuid()}", f"--map-group={os.getegid()}"]).pid)

    def add_host(self) -> Host:
        """The lab's next host. Its programs keep our process ids, and so need our /proc."""
        number = len(self._holders)
        space = f"/proc/{self._lab.pid}/root/{LAB_FOLDER}/host{number}.net"
        holder = self._hold([*self._as_admin, "nsenter", f"--net={space}",
                             "unshare", "--mount", "--uts"]).pid
        host = Host([*self._enter(holder), *self._as_user], Path(f"/proc/{holder}/net"),
                    f"10.77.0.{number + 1}", f"fd77::{number + 1}", INTERFACE)
        self._cleanup.callback(host.close)
        self._holders[host] = holder
        self.configure(host, "mount -t sysfs sysfs /sys")  # or it would show the real machine
        return host

    def configure(self, host: Host, *lines: str) -> str:
        """Runs shell commands as the host's administrator, and gives their output."""
        done = subprocess.run(
            _words([*self._enter(self._holders[host]), "sh", "-exc", "\n".join(lines)]),
            env={"PATH": SYSTEM_PATH}, capture_output=True, text=True)
        if done.returncode != 0:
            raise Failed(f"cannot set up the network:\n{done.stderr}")
        return done.stdout

    def administrator(self, host: Host) -> Host:
        """The same host, for programs that need privileges there."""
        result = Host(self._enter(self._holders[host]), host.tables, host.ipv4, host.ipv6,
                      host.interface, privileged=True)
        self._cleanup.callback(result.close)
        return result

    def split_batches(self, host: Host) -> None:
        """A veth carries a batch from UDP_SEGMENT as one packet. This makes it act as a wire."""
        self.configure(host, f"ip link set {host.interface} gso_max_segs 1")

    def act(self, *words: str) -> None:
        """Runs `weft lab` inside the lab, where a host's address can stand for its name."""
        assert self._lab.stdin is not None
        print(shlex.join(["weft", "lab", *words]), "&& echo ready", file=self._lab.stdin,
              flush=True)
        self._await_ready(self._lab)

    def close(self) -> None:
        self._cleanup.close()

    @staticmethod
    def _enter_user_namespace(holder: int) -> Command:
        return ["nsenter", "--target", holder, "--user", "--preserve-credentials"]

    def _enter(self, holder: int) -> Command:
        return [*self._as_admin, "nsenter", "--target", holder, "--net", "--mount", "--uts"]

    def _hold(self, launcher: Command, then: str = "exec cat") -> "subprocess.Popen[str]":
        holder = self._cleanup.enter_context(subprocess.Popen(
            _words([*launcher, "sh", "-c", f"echo ready && {then}"]), env={"PATH": SYSTEM_PATH},
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True))
        self._await_ready(holder)
        return holder

    @staticmethod
    def _await_ready(process: "subprocess.Popen[str]") -> None:
        assert process.stdout is not None
        answer = process.stdout.readline().strip()
        if answer != "ready":
            raise Failed(f"cannot set up the network: {answer}")
