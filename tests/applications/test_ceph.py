"""A Ceph cluster of one monitor and one OSD, whose messenger uses RDMA."""

import random
import uuid

from harness.host import TcpListener

CONFIGURATION = """
[global]
fsid = {fsid}
mon_host = v2:{address}:3300
public_network = 10.77.0.0/24
auth_cluster_required = none
auth_service_required = none
auth_client_required = none
ms_type = async+rdma
ms_async_rdma_device_name = weft0
ms_async_rdma_gid_idx = 1
ms_async_rdma_buffer_size = 16384
ms_async_rdma_send_buffers = 128
ms_async_rdma_receive_queue_len = 128
ms_async_rdma_receive_buffers = 1024
osd_objectstore = memstore
osd_pool_default_size = 1
mon_data_avail_crit = 0
mon_data = {home}/mon
osd_data = {home}/osd
admin_socket =
log_file =
run_dir = {home}
crash_dir = {home}
"""


def test_an_object_comes_back_whole(weft, host, other):
    fsid, osd_id = uuid.uuid4(), uuid.uuid4()
    contents = random.Random(4).randbytes(10_000_001)
    for place in {host, other}:
        (place.home / "ceph.conf").write_text(
            CONFIGURATION.format(fsid=fsid, address=host.ipv4, home=place.home))
        (place.home / "object").write_bytes(contents)
        for name in ("ceph.conf", "object"):
            (place.home / name).chmod(0o644)

    weft.run(["monmaptool", "--create", "--fsid", fsid, "--addv", "a", f"[v2:{host.ipv4}:3300]",
              "monmap"], traffic=False)
    weft.run(["ceph-mon", "--mkfs", "-i", "a", "--monmap", "monmap"], traffic=False)
    daemons = [host.serve(weft.command(["ceph-mon", "-f", "-i", "a"]), TcpListener(3300))]
    assert weft.run(["ceph", "osd", "new", osd_id]).out.strip() == "0"
    weft.run(["mkdir", "osd"], traffic=False)
    weft.run(["ceph-osd", "--mkfs", "-i", 0, "--osd-uuid", osd_id], traffic=False)
    daemons.append(host.start(weft.command(["ceph-osd", "-f", "-i", 0])))

    weft.run(["ceph", "osd", "pool", "create", "pool", 4], place=other)
    weft.run(["rados", "-p", "pool", "put", "name", "object"], place=other)
    weft.run(["rados", "-p", "pool", "get", "name", "copy"], place=other)
    assert (other.home / "copy").read_bytes() == contents
    for daemon in daemons:
        assert "weft:" not in daemon.stop().text
