"""diod, the 9P server behind `weft bridge 9p`."""

from pathlib import Path

from harness.host import Host, TcpListener
from harness.network import Network
from harness.process import Command

PORT = 5641
LISTENER = TcpListener(PORT)


def server(export: Path) -> Command:
    """Serves `export` on loopback, to the user who runs it."""
    return ["diod", "--foreground", "--no-auth", "--config-file", "/dev/null",
            "--logdest", "stderr", "--listen", f"127.0.0.1:{PORT}", "--export", export]


def name_host(network: Network, host: Host) -> None:
    """diod drops a client whose name it cannot look up, and a test's hosts have no DNS."""
    names = host.home / "hosts"
    names.write_text(f"127.0.0.1 localhost\n{host.ipv4} bridge\n")
    names.chmod(0o644)
    network.configure(host, f"mount --bind {names} /etc/hosts")
