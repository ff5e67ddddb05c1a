"""Verbs on one host."""

from bench.measures import Bare, Idle, Perftest, Ucx, Unit
from bench.rows import MIB, TCP_PINGPONG, TCP_STREAM, Row, Target

ROWS = [
    Row("send-lat", Unit.MICROSECONDS, Perftest("ib_send_lat", 8, 200_000),
        Ucx("tag_lat", 8, 1_000_000), Target("at most", 1)),
    Row("send-rate", Unit.MILLIONS_PER_SECOND, Perftest("ib_send_bw", 8, 5_000_000),
        Ucx("tag_bw", 8, 5_000_000), Target("at least", 1)),
    Row("write-lat", Unit.MICROSECONDS, Perftest("ib_write_lat", 8, 50_000),
        Bare("`process_vm_writev` ping-pong", "vm_pingpong"), Target("at most", 1.5)),
    Row("write-bw", Unit.GIGABYTES_PER_SECOND, Perftest("ib_write_bw", MIB, 5000),
        Ucx("tag_bw", MIB, 5000), Target("at least", 0.9)),
    Row("read-bw", Unit.GIGABYTES_PER_SECOND, Perftest("ib_read_bw", MIB, 5000),
        Ucx("tag_bw", MIB, 5000), Target("at least", 0.9)),
    Row("shared-write-lat", Unit.MICROSECONDS,
        Perftest("ib_write_lat", 8, 200_000, ("--share-pages",)),
        Ucx("ucp_put_lat", 8, 1_000_000), Target("at most", 2)),
    Row("shared-write-bw", Unit.GIGABYTES_PER_SECOND,
        Perftest("ib_write_bw", MIB, 10_000, ("--share-pages",)),
        Bare("`memcpy`", "memcpy_peer"), Target("at least", 0.9)),
    Row("rings-write-lat", Unit.MICROSECONDS,
        Perftest("ib_write_lat", 8, 10_000, ("--rings-only",)),
        TCP_PINGPONG, Target("under", 3)),
    Row("rings-write-bw", Unit.GIGABYTES_PER_SECOND,
        Perftest("ib_write_bw", MIB, 3000, ("--rings-only",)),
        TCP_STREAM, None),
    Row("idle-cpu", Unit.PERCENT_OF_A_CORE, Idle("Idle and connected: CPU"),
        None, Target("under", 1)),
    Row("idle-memory", Unit.MEBIBYTES, Idle("Idle and connected: added resident memory"),
        None, Target("under", 8)),
]
