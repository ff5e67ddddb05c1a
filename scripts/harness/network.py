"""Hosts in network namespaces, on a bridge that leads nowhere else.

Each namespace is held by a `cat` that reads a pipe from us, so all of them vanish however we end.
"""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

from harness.host import SYSTEM_PATH, Host
from harness.process import Command, Failed

INTERFACE = "eth0"


def _words(command: Command) -> list[str]:
    return [str(word) for word in command]


class Network:
    def __init__(self, mtu: int = 9000) -> None:
        self._mtu = mtu
        self._holders: dict[Host, int] = {}
        self._ports: dict[Host, str] = {}
        self._cleanup = ExitStack()
        self._as_admin: Command = []
        self._as_user: Command = []
        if os.geteuid() == 0:
            self._switch = self._hold(["unshare", "--net"])
        else:
            self._switch = self._hold(["unshare", "--map-root-user", "--net"])
            self._as_admin = self._enter_user_namespace(self._switch)
            # Programs share a second one, where they are not root and can still reach each other.
            self._as_user = self._enter_user_namespace(self._hold([
                *self._as_admin, "unshare",
                f"--map-user={os.geteuid()}", f"--map-group={os.getegid()}"]))
        self._configure(self._switch, "ip link add switch type bridge mcast_snooping 0",
                        "ip link set switch up")

    def add_host(self) -> Host:
        """The Nth host has loopback, and eth0 with 10.88.0.N, fd88::N and fe80::N."""
        number = len(self._holders) + 1
        port, ipv4, ipv6 = f"port{number}", f"10.88.0.{number}", f"fd88::{number}"
        holder = self._hold([*self._as_admin, "unshare", "--net", "--mount", "--uts"])
        self._configure(
            self._switch,
            f"ip link add {port} mtu {self._mtu} type veth"
            f" peer name {INTERFACE} mtu {self._mtu} netns {holder}",
            f"ip link set {port} master switch up")
        self._configure(
            holder,
            "mount -t sysfs sysfs /sys",  # or /sys/class/net would show the real machine
            # The kernel would add its link-local address a moment later, in the midst of a test.
            f"ip link set {INTERFACE} addrgenmode none",
            f"ip address add fe80::{number}/64 dev {INTERFACE} nodad",
            f"ip address add {ipv4}/24 dev {INTERFACE}",
            f"ip address add {ipv6}/64 dev {INTERFACE} nodad",
            "ip link set lo up",
            f"ip link set {INTERFACE} up",
            f"ip route add 224.0.0.0/4 dev {INTERFACE}")
        host = Host([*self._enter(holder), *self._as_user], Path(f"/proc/{holder}/net"),
                    ipv4, ipv6, INTERFACE)
        self._cleanup.callback(host.close)
        self._holders[host] = holder
        self._ports[host] = port
        return host

    def configure(self, host: Host, *lines: str) -> str:
        """Runs shell commands as the host's administrator, and gives their output."""
        return self._configure(self._holders[host], *lines)

    def administrator(self, host: Host) -> Host:
        """The same host, for programs that need privileges there."""
        result = Host(self._enter(self._holders[host]), host.tables, host.ipv4, host.ipv6,
                      host.interface, privileged=True)
        self._cleanup.callback(result.close)
        return result

    def split_batches(self, host: Host) -> None:
        """A veth carries a batch from UDP_SEGMENT as one packet. This makes it act as a wire."""
        self.configure(host, f"ip link set {host.interface} gso_max_segs 1")

    def shape(self, host: Host, rate: str) -> None:
        """Its link carries `rate`, such as 100mbit, each way, and queues up to 256 KiB."""
        bucket = f"root tbf rate {rate} burst 128k limit 256k"
        self.configure(host, f"tc qdisc add dev {host.interface} {bucket}")
        self._configure(self._switch, f"tc qdisc add dev {self._ports[host]} {bucket}")

    def unplug(self, host: Host) -> None:
        """Nothing reaches it or leaves it any more, and no host is told."""
        self._configure(self._switch, f"ip link set {self._ports[host]} nomaster")

    def close(self) -> None:
        self._cleanup.close()

    @staticmethod
    def _enter_user_namespace(holder: int) -> Command:
        return ["nsenter", "--target", holder, "--user", "--preserve-credentials"]

    def _enter(self, holder: int) -> Command:
        others = [] if holder == self._switch else ["--mount", "--uts"]
        return [*self._as_admin, "nsenter", "--target", holder, "--net", *others]

    def _hold(self, unshare: Command) -> int:
        holder = self._cleanup.enter_context(subprocess.Popen(
            _words([*unshare, "sh", "-c", "echo ready && exec cat"]), env={"PATH": SYSTEM_PATH},
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True))
        assert holder.stdout is not None
        answer = holder.stdout.readline().strip()
        if answer != "ready":
            raise Failed(f"cannot make a namespace, which takes root or user namespaces: {answer}")
        return holder.pid

    def _configure(self, holder: int, *lines: str) -> str:
        done = subprocess.run(
            _words([*self._enter(holder), "sh", "-exc", "\n".join(lines)]),
            env={"PATH": SYSTEM_PATH}, capture_output=True, text=True)
        if done.returncode != 0:
            raise Failed(f"cannot set up the network:\n{done.stderr}")
        return done.stdout
