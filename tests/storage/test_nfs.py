"""Debian's libnfs against Debian's nfs-ganesha, through a pair of bridges."""

import os
import random
import struct
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from rpc_peer import LAST, record, reply

from harness import ganesha
from harness.bridges import WIRES, BridgePair, stop_bridge
from harness.host import TcpListener, succeeded
from harness.installation import open_to_all
from harness.sockets import Sockets, receive, reset

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="nfs-ganesha needs the real root")
on_every_wire = pytest.mark.parametrize("wire", WIRES)
in_both_versions = pytest.mark.parametrize("version", ganesha.VERSIONS)

MIB = 1 << 20
# With its headers, a WRITE or a READ's reply passes the threshold of 4096 bytes within this range.
SIZES = [0, 1, *range(3100, 4200, 53), 4096, MIB + 1]


@pytest.fixture
def server(network, host):
    return ganesha.Ganesha(network.administrator(host))


@pytest.fixture(scope="module")
def large():
    """256 MiB, of which no two pieces that NFS moves are alike."""
    with tempfile.TemporaryDirectory(prefix="weft-nfs-", dir="/tmp") as folder:
        path = Path(folder) / "large"
        block = random.Random(1).randbytes(MIB + 1)
        with path.open("wb") as file:
            for _ in range(256):
                file.write(block)
            file.truncate(256 * MIB)
        open_to_all(Path(folder))
        yield path


def readable(path, data):
    path.write_bytes(data)
    path.chmod(0o644)
    return path


@on_every_wire
@in_both_versions
def test_small_files_come_back_identical_for_many_clients_at_once(
        installation, host, server, wire, version):
    pair = BridgePair(installation, host, "nfs", wire, ganesha.NFS_PORT, options=["--check"])
    sources = [readable(host.home / str(size), random.Random(size).randbytes(size))
               for size in SIZES]
    copies = [host.start(ganesha.round_trip(source, version, pair.port)) for source in sources]
    for source, copy in zip(sources, copies):
        succeeded(copy.finish())
        assert (server.folder / source.name).read_bytes() == source.read_bytes()
    assert pair.stop() == ""


@on_every_wire
def test_a_large_file_comes_back_identical(installation, host, server, large, wire):
    pair = BridgePair(installation, host, "nfs", wire, ganesha.NFS_PORT)
    succeeded(host.run(ganesha.round_trip(large, 3, pair.port)))
    subprocess.run(["cmp", large, server.folder / "large"], check=True)
    succeeded(host.run(["bash", "-o", "pipefail", "-c", 'nfs-cat "$0" | cmp - "$1"',
                        ganesha.url("large", 4, pair.port), large]))
    assert pair.stop() == ""


@on_every_wire
def test_a_directory_of_10000_entries_lists_whole(installation, host, add_host, server, wire):
    names = [f"entry-{number:05}" for number in range(10_000)]
    (server.folder / "many").mkdir(mode=0o755)
    for name in names:
        (server.folder / "many" / name).touch()
    client = host if wire == "local" else add_host()
    pair = BridgePair(installation, host, "nfs", wire, ganesha.NFS_PORT, client_host=client)
    # The bridge carries any RPC program, so version 3's MOUNT goes over RDMA too.
    mount = BridgePair(installation, host, "nfs", wire, ganesha.MOUNT_PORT, port=7003,
                       rdma_port=7004, client_host=client)
    for version in ganesha.VERSIONS:
        listed = client.run(["nfs-ls", ganesha.url("many", version, pair.port, mount.port)])
        assert sorted(line.split()[-1] for line in succeeded(listed).out.splitlines()) == names
    assert pair.stop() + mount.stop() == ""


@on_every_wire
@in_both_versions
def test_a_copy_survives_connections_that_break_amid_calls(
        installation, host, server, wire, version):
    # This relay drops each connection after 3 MB in either direction, and the far bridge follows.
    cutter, limit = 7005, "readbytes=3000000"
    host.serve(["socat", "-t0", f"TCP-LISTEN:{cutter},bind=127.0.0.1,fork,reuseaddr,{limit}",
                f"TCP:127.0.0.1:{ganesha.NFS_PORT},{limit}"], TcpListener(cutter))
    pair = BridgePair(installation, host, "nfs", wire, cutter)
    data = random.Random(2).randbytes(8 * MIB)
    succeeded(host.run(ganesha.round_trip(readable(host.home / "copy", data), version, pair.port)))
    assert (server.folder / "copy").read_bytes() == data
    assert pair.stop().count("reconnecting") >= 4


def test_a_copy_survives_the_death_of_the_far_bridge(installation, host, server):
    data = random.Random(3).randbytes(8 * MIB)
    readable(server.folder / "file", data)
    pair = BridgePair(installation, host, "nfs", "local", ganesha.NFS_PORT)
    copy = host.start(
        ["bash", "-o", "pipefail", "-ec",
         'exec 3<&0; nfs-cat "$0" | { head -c 2M >copy; echo halfway; read -u 3; cat >>copy; }'
         "; echo copied",
         ganesha.url("file", 4, pair.port)], interactive=True)
    copy.await_output("halfway")
    pair.far.stop()
    pair.start_far()
    copy.ask("go on")
    succeeded(copy.finish())
    assert (host.home / "copy").read_bytes() == data
    assert "reconnecting" in pair.stop()


def test_an_export_for_loopback_is_closed_to_another_host_unless_that_address_is_lent(
        installation, host, add_host, server):
    secret = server.local_folder / "secret"
    secret.write_text("for root")
    secret.chmod(0o600)
    other = add_host()
    pair = BridgePair(installation, host, "nfs", "roce", ganesha.NFS_PORT, client_host=other)
    read = ["nfs-cat", ganesha.url("secret", 4, pair.port, export="/local") + "&uid=0&gid=0"]
    refused = other.run(read)
    assert refused.status != 0 and "NFS4ERR_NOENT" in refused.text
    assert stop_bridge(pair.far) == ""
    pair.start_far("--source", "127.0.0.1")
    assert succeeded(other.run(read)).out == "for root"


def opaque(data):
    return struct.pack(">I", len(data)) + data + bytes(-len(data) % 4)


def test_a_remove_that_is_sent_again_spares_a_new_file_of_that_name(installation, host, server):
    pair = BridgePair(installation, host, "nfs", "local", ganesha.NFS_PORT)
    mnt, remove = (100005, 3, 1), (100003, 3, 12)
    file = server.folder / "file"

    def ask(port, procedure, arguments):
        """As root, on a new connection from the same port. Gives the results after the status."""
        client = sockets.connect(port, source=("127.0.0.1", 700))
        header = struct.pack(">7I", 1, 0, 2, *procedure, 1) + opaque(bytes(20)) + bytes(8)
        client.sendall(record(header + arguments))
        answer = receive(client, int.from_bytes(receive(client, 4), "big") & ~LAST)
        reset(client)
        assert answer[:28] == reply(1, bytes(4))
        return answer[28:]

    with closing(Sockets(host)) as sockets:
        mounted = ask(ganesha.MOUNT_PORT, mnt, opaque(b"/export"))
        folder = mounted[4:4 + int.from_bytes(mounted[:4], "big")]
        for survives in False, True:
            file.touch()
            ask(pair.port, remove, opaque(folder) + opaque(b"file"))
            assert file.exists() == survives
