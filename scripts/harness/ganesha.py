"""nfs-ganesha on TCP, for NFS 3 and 4, and the URLs by which libnfs finds it."""

from pathlib import Path

from harness.host import Host
from harness.process import Command

NFS_PORT = 2049
MOUNT_PORT = 20048
VERSIONS = [3, 4]

CONFIGURATION = f"""
NFS_CORE_PARAM {{
    Protocols = 3, 4; Bind_Addr = 0.0.0.0; NFS_Port = {NFS_PORT}; MNT_Port = {MOUNT_PORT};
    Enable_UDP = false; Enable_NLM = false; Enable_RQUOTA = false; mount_path_pseudo = true;
}}
NFS_KRB5 {{ Active_krb5 = false; }}
NFSV4 {{ Graceless = true; Only_Numeric_Owners = true; RecoveryRoot = /run; DomainName = test; }}
EXPORT {{
    Export_Id = 1; Path = /run/export; Pseudo = /export; FSAL {{ Name = VFS; }}
    Access_Type = RW; Squash = None; SecType = sys; MaxRead = 1048576; MaxWrite = 1048576;
}}
EXPORT {{
    Export_Id = 2; Path = /run/local; Pseudo = /local; FSAL {{ Name = VFS; }}
    Squash = None; SecType = sys; CLIENT {{ Clients = 127.0.0.1; Access_Type = RW; }}
}}
"""

# Version 3 does not start without rpcbind. A /run of their own keeps both from the machine's, and
# ending the first process of a PID namespace ends the other.
START = """
mount -t tmpfs run /run
mkdir /run/export /run/local
mount -t tmpfs local /run/local
mount -t tmpfs export /run/export
rpcbind -f &
until rpcinfo 127.0.0.1 >/dev/null 2>&1; do sleep 0.01; done
exec ganesha.nfsd -F -L STDOUT -f ganesha.conf -p /run/ganesha.pid
"""


class Ganesha:
    """Exports `folder` to all, and `local_folder` as /local to 127.0.0.1 alone.

    It opens files by handle, so `host` must run programs as the real root.
    """

    def __init__(self, host: Host) -> None:
        (host.home / "ganesha.conf").write_text(CONFIGURATION)
        self.process = host.start(
            ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", START])
        self.process.await_output("NFS SERVER INITIALIZED")
        self.folder = Path(f"/proc/{self.process.pid}/root/run/export")
        self.local_folder = self.folder.with_name("local")


def url(path: str, version: int, port: int, mount_port: int = MOUNT_PORT,
        export: str = "/export") -> str:
    """libnfs is kept from reconnecting, which would hide a connection that a bridge had dropped."""
    return (f"nfs://127.0.0.1{export}/{path}?version={version}&nfsport={port}"
            f"&mountport={mount_port}&autoreconnect=0")


def round_trip(source: Path, version: int, port: int, export: str = "/export",
               export_for_3: str = "/export") -> Command:
    """Uploads a file under its own name, and compares it with what that version reads back.

    Debian's libnfs cannot encode a version 4 WRITE of over 4 KiB, so those go by version 3.
    """
    read = url(source.name, version, port, export=export)
    is_small = source.stat().st_size < 3900
    write = read if is_small else url(source.name, 3, port, export=export_for_3)
    return ["bash", "-o", "pipefail", "-ec", 'nfs-cp "$0" "$1"; nfs-cat "$2" | cmp - "$0"',
            source, write, read]
