"""Verbs on one host."""

from bench.measures import Bare, Idle, Perftest, Ucx, Unit
from bench.rows import MIB, TCP_PINGPONG, Row, Target

RINGS_ONLY = ("--rings-only",)
SHARE_PAGES = ("--share-pages",)
# What is left to UCX under Yama, too.
WITHOUT_CMA = "posix,sysv"
SMALL_MESSAGES = 5_000_000
LARGE_MESSAGES = 5000


def rate(operation: str, least: float, options: tuple[str, ...] = ()) -> Row:
    return Row(f"{'rings-' if options else ''}{operation}-rate", Unit.MILLIONS_PER_SECOND,
               Perftest(f"ib_{operation}_bw", 8, SMALL_MESSAGES, options),
               Ucx("tag_bw", 8, SMALL_MESSAGES, WITHOUT_CMA if options else "sm"),
               Target("at least", least))


def bandwidth(operation: str, least: float, options: tuple[str, ...] = ()) -> Row:
    return Row(f"{'rings-' if options else ''}{operation}-bw", Unit.GIGABYTES_PER_SECOND,
               Perftest(f"ib_{operation}_bw", MIB, LARGE_MESSAGES, options),
               Ucx("tag_bw", MIB, LARGE_MESSAGES, WITHOUT_CMA if options else "sm"),
               Target("at least", least))


ROWS = [
    Row("send-lat", Unit.MICROSECONDS, Perftest("ib_send_lat", 8, 200_000),
        Ucx("tag_lat", 8, 200_000), Target("at most", 0.9)),
    rate("send", 1.2), rate("write", 1.2), rate("read", 0.7),
    bandwidth("send", 1.4), bandwidth("write", 1.4), bandwidth("read", 1.4),
    Row("event-lat", Unit.MICROSECONDS, Perftest("ib_send_lat", 8, 20_000, arguments=("-e",)),
        Bare("two processes waking each other", "wake_pingpong"), Target("at most", 1.3)),
    Row("write-lat", Unit.MICROSECONDS, Perftest("ib_write_lat", 8, 50_000),
        Bare("`process_vm_writev` ping-pong", "vm_pingpong"), Target("at most", 1.5)),
    Row("shared-write-lat", Unit.MICROSECONDS, Perftest("ib_write_lat", 8, 200_000, SHARE_PAGES),
        Ucx("ucp_put_lat", 8, 1_000_000), Target("at most", 2)),
    Row("shared-write-bw", Unit.GIGABYTES_PER_SECOND,
        Perftest("ib_write_bw", MIB, 10_000, SHARE_PAGES),
        Bare("`memcpy`", "memcpy_peer"), Target("at least", 0.9)),
    Row("rings-send-lat", Unit.MICROSECONDS, Perftest("ib_send_lat", 8, 200_000, RINGS_ONLY),
        Ucx("tag_lat", 8, 200_000, WITHOUT_CMA), Target("under", 1)),
    rate("send", 1, RINGS_ONLY), bandwidth("send", 1, RINGS_ONLY),
    Row("rings-write-lat", Unit.MICROSECONDS, Perftest("ib_write_lat", 8, 10_000, RINGS_ONLY),
        TCP_PINGPONG, Target("under", 3)),
    Row("idle-cpu", Unit.PERCENT_OF_A_CORE, Idle("Idle and connected: CPU"),
        None, Target("under", 1)),
    Row("idle-memory", Unit.MEBIBYTES, Idle("Idle and connected: added resident memory"),
        None, Target("under", 8)),
]
