"""`weft bridge nfs` against Linux's NFS/RDMA client and server."""

import hashlib
import random
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from harness import ganesha
from harness.bridges import stop_bridge
from harness.host import Host, TcpListener, succeeded
from harness.installation import open_to_all

DRIVERS = ["rxe", "siw"]
LARGEST = (4 << 20) + 3
FILES = {str(size): random.Random(size).randbytes(size)
         for size in (0, 1, 3901, 4096, 70_001, LARGEST)}
DIGESTS = {name: hashlib.sha256(data).hexdigest() for name, data in FILES.items()}
LINK_TEXT = "far/" * 1000
BRIDGE_PORT = 7001


def in_guest(linux, script):
    """The trace shows which line failed."""
    return succeeded(linux.start(["bash", "-o", "pipefail", "-exc", script]).finish()).out


def digests_in(linux, folder):
    lines = in_guest(linux, f"cd {folder}; sha256sum {' '.join(FILES)}").splitlines()
    return {name: digest for digest, name in map(str.split, lines)}


@pytest.fixture(scope="module")
def folder():
    """Holds FILES, and the package of Linux's server, which only the guest may install."""
    with tempfile.TemporaryDirectory(prefix="weft-nfs-", dir="/tmp") as name:
        for file, data in FILES.items():
            (Path(name) / file).write_bytes(data)
        subprocess.run(["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download",
                        "nfs-kernel-server"], cwd=name, check=True)
        open_to_all(Path(name))
        yield Path(name)


@pytest.fixture
def start_bridge(ours, installation):
    def start(listen, to, *options):
        bridge = ours.start([installation.weft, "bridge", "nfs", "--listen", listen, "--to", to,
                             *ours.options, *options])
        bridge.await_output("Listening on")
        return bridge
    return start


@pytest.fixture
def linux_server(linux, folder):
    """Exports /run/export on TCP and RDMA, for as long as the guest lives.

    nfsd and lockd each have a grace period, and no delegation is granted until both have ended.
    They are long, so that a test cannot depend on their running out.
    """
    in_guest(linux, f"""
        [ ! -d /run/export ] || exit 0
        dpkg --fsys-tarfile {folder}/*.deb | tar -xC / --keep-directory-symlink
        modprobe -a nfsd rpcrdma
        mkdir -p /run/export /var/lib/nfs/v4recovery
        touch /etc/exports /var/lib/nfs/etab
        mount -t tmpfs export /run/export
        mount -t nfsd nfsd /proc/fs/nfsd
        rpcbind
        exportfs -o rw,fsid=0,insecure,no_root_squash 10.77.0.0/24:/run/export
        rpc.mountd --port {ganesha.MOUNT_PORT}
        rpc.nfsd --grace-time 90 --rdma=20049
        echo Y >/proc/fs/nfsd/v4_end_grace
        echo Y >/proc/fs/lockd/nlm_end_grace""")


@pytest.mark.parametrize("version", ["3", "4.0", "4.1", "4.2"])
def test_linux_mounts_ganesha(ours, linux, start_bridge, folder, version):
    bridge = start_bridge(f"rdma://{ours.address}", "tcp://127.0.0.1")
    with closing(Host(["nsenter", "--target", bridge.pid, "--net"], privileged=True)) as host:
        server = ganesha.Ganesha(host)
        (server.folder / "many").mkdir()
        for number in range(1000):
            (server.folder / "many" / str(number)).touch()
        options = f"vers={version},rdma,port=20049"
        if version == "3":
            options += f",mountproto=tcp,mountport={ganesha.MOUNT_PORT},nolock"
        mounted = f"/run/mounted-{version}"
        mount = f"mount -t nfs -o {options} {ours.address}:/export {mounted}"
        # Mounting again empties the client's cache.
        seen = in_guest(linux, f"""
            mkdir {mounted}; {mount}
            cp {folder}/[0-9]* {mounted}; ln -s {LINK_TEXT} {mounted}/link
            umount {mounted}; {mount}
            grep -o 'proto=rdma' /proc/mounts
            readlink {mounted}/link; ls {mounted}/many | wc -l""")
        assert seen.split() == ["proto=rdma", LINK_TEXT, "1000"]
        assert digests_in(linux, mounted) == DIGESTS
        in_guest(linux, f"umount {mounted}")
        assert {name: (server.folder / name).read_bytes() for name in FILES} == FILES
        assert stop_bridge(bridge) == ""


@pytest.mark.parametrize("version", ganesha.VERSIONS)
def test_libnfs_reaches_linux(ours, linux, linux_server, start_bridge, folder, version):
    bridge = start_bridge(f"tcp://127.0.0.1:{BRIDGE_PORT}", f"rdma://{linux.address}",
                          "--any-port")
    # Linux serves MOUNT on TCP alone, and libnfs looks for it at the bridge's address.
    ours.serve(["socat", f"TCP-LISTEN:{ganesha.MOUNT_PORT},bind=127.0.0.1,fork,reuseaddr",
                f"TCP:{linux.address}:{ganesha.MOUNT_PORT}"], TcpListener(ganesha.MOUNT_PORT))
    path = f"/run/export/v{version}"
    in_guest(linux, f"mkdir -m 777 {path}")
    export = path if version == 3 else "/v4"
    for name in FILES:
        copy = ganesha.round_trip(folder / name, version, BRIDGE_PORT, export, path)
        succeeded(ours.start(copy).finish())
    listed = ours.start(["nfs-ls", ganesha.url("", version, BRIDGE_PORT, export=export)]).finish()
    assert {line.split()[-1] for line in succeeded(listed).out.splitlines()} == set(FILES)
    assert digests_in(linux, path) == DIGESTS
    assert stop_bridge(bridge) == ""


def test_an_ordinary_user_reaches_a_secure_export_only_by_the_option(
        ours, linux, linux_server, start_bridge):
    in_guest(linux, """
        mkdir /run/export/secure
        mount -t tmpfs secure /run/export/secure
        echo secret >/run/export/secure/file
        exportfs -o ro,fsid=1,secure 10.77.0.0/24:/run/export/secure""")
    read = ["nfs-cat", ganesha.url("file", 4, BRIDGE_PORT, export="/secure")]
    ends = f"tcp://127.0.0.1:{BRIDGE_PORT}", f"rdma://{linux.address}"
    bridge = start_bridge(*ends)
    assert ours.start(read).finish().status != 0
    assert "--any-port" in stop_bridge(bridge)
    start_bridge(*ends, "--any-port")
    assert succeeded(ours.start(read).finish()).out == "secret\n"


@pytest.mark.parametrize("client, server", [("rdma", "tcp"), ("tcp", "rdma")])
def test_linux_recalls_a_delegation_and_copies_a_file_from_itself(
        ours, linux, linux_server, start_bridge, folder, client, server):
    bridge = start_bridge(f"{client}://{ours.address}:{BRIDGE_PORT}", f"{server}://{linux.address}")
    # While the file is open, only a callback makes the client return its delegation. A mount that
    # outlived its bridge would hang the next mount of the same server.
    returned = in_guest(linux, f"""
        echo before >/run/export/{client}
        mkdir /run/{client}
        mount -t nfs -o vers=4.2,proto={client},port={BRIDGE_PORT} {ours.address}:/ /run/{client}
        trap 'exec 3<&-; umount /run/{client}' EXIT
        exec 3</run/{client}/{client}
        grep -q DELEG /proc/locks
        echo after >/run/export/{client}
        until grep 'DELEGRETURN: [1-9]' /proc/self/mountstats; do sleep 0.05; done
        exec 3<&-
        cat /run/{client}/{client}
        cp {folder}/{LARGEST} /run/{client}/{client}; sync /run/{client}/{client}
        cmp {folder}/{LARGEST} /run/export/{client}
        dd if=/run/{client}/{client} bs=1M iflag=direct | cmp - {folder}/{LARGEST}""")
    assert returned.split()[-1] == "after"
    assert stop_bridge(bridge) == ""
