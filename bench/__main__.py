"""Measures stock perftest on Weft beside its peers, and prints Markdown tables."""

import argparse
import os
import shutil
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from bench import plot, report, sweep
from bench.measures import Rig, size_text
from bench.rows import all_rows
from bench.tables import guest
from harness.host import Host
from harness.installation import Installation, installed
from harness.network import Network
from harness.process import Failed

ROWS = all_rows()
SIZES = {size_text(size).replace(" ", "").rstrip("iB"): size for size in sweep.SIZES}


def parse_arguments() -> argparse.Namespace:
    names = [row.name for row in ROWS]
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=names, metavar="ROW",
                        help=f"any of: {', '.join(names)}"
                             " (default: all but the guest's, and the sweep)")
    parser.add_argument("--sweep", nargs="*", choices=SIZES, metavar="SIZE",
                        help="the sweep of message sizes, and no rows but those of --rows; at these"
                             " powers of two, such as 8 4K 1M (default: all from 8 to 8M)")
    parser.add_argument("--plot", type=Path, metavar="FILE",
                        help="where to draw the sweep (default: sizes.svg in the build folder)")
    parser.add_argument("--guest", action="store_true",
                        help="the rows beside rxe and siw in an emulated guest, and no others but"
                             " those of --rows; needs root and `scripts/install-packages interop`")
    parser.add_argument("--rounds", type=int, default=7, help="default: %(default)s")
    parser.add_argument("--build-dir", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--no-namespace", action="store_true",
                        help="use this machine's own loopback, where namespaces are forbidden;"
                             " the roce, iwarp and guest rows cannot run so")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    choose_rows(parser, arguments)
    choose_sizes(parser, arguments)
    return arguments


def choose_rows(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    """Replaces the names in `rows` with the rows to measure."""
    if arguments.rows is None and arguments.sweep is None and not arguments.guest:
        arguments.sweep = []
        rows = [row for row in ROWS
                if not row.in_guest and (row.link_mtu is None or not arguments.no_namespace)]
    else:
        rows = [row for row in ROWS
                if row.name in (arguments.rows or ()) or (row.in_guest and arguments.guest)]
    if arguments.no_namespace and any(row.link_mtu or row.in_guest for row in rows):
        parser.error("the roce, iwarp and guest rows need namespaces")
    if any(row.in_guest for row in rows):
        if os.geteuid() != 0:
            parser.error("the guest rows need root")
        if not shutil.which("qemu-system-x86_64"):
            parser.error("the guest rows need QEMU; run `scripts/install-packages interop`")
    arguments.rows = rows


def choose_sizes(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    """Adds `sizes`, which is empty without the sweep, and settles `plot`."""
    arguments.sizes = [] if arguments.sweep is None else [
        size for name, size in SIZES.items() if name in (arguments.sweep or SIZES)]
    if arguments.plot and not arguments.sizes:
        parser.error("--plot needs the sweep; add --sweep")
    arguments.plot = arguments.plot or arguments.build_dir / "sizes.svg"
    if arguments.sizes and not arguments.plot.parent.is_dir():
        parser.error(f"there is no folder {arguments.plot.parent} for the plot")


def make_rig(stack: ExitStack, weft: Installation, link_mtu: int | None, reno: bool,
             isolated: bool) -> Rig:
    if link_mtu is not None:
        network = stack.enter_context(closing(Network(weft, 2, "--mtu", link_mtu)))
        server, client = network.add_host(), network.add_host()
        for each in (server, client) if reno else ():
            network.configure(each, "echo reno >/proc/sys/net/ipv4/tcp_congestion_control")
        return Rig(weft, server, client, server.ipv4)
    host = (stack.enter_context(closing(Network(weft, 1))).add_host() if isolated
            else stack.enter_context(closing(Host())))
    return Rig(weft, host, host, "127.0.0.1")


def measure(rigs: dict[tuple[int | None, bool], Rig], results: list[report.Samples],
            rounds: int) -> None:
    for number in range(1, rounds + 1):
        for samples in results:
            row = samples.row
            turns = [(row.weft, samples.weft), *([(row.peer, samples.peer)] if row.peer else [])]
            # They take turns to go first, in case one run warms the machine for the next.
            for side, figures in turns if number % 2 else reversed(turns):
                figures.append(side.take(rigs[row.network], row.unit))
                print(f"[{number}/{rounds}] {row.name}: {side.label}:"
                      f" {report.figure_text(figures[-1])} {row.unit.value}", file=sys.stderr)


def main() -> None:
    arguments = parse_arguments()
    load = os.getloadavg()[0]
    rows = [report.Samples(row) for row in arguments.rows]
    points = [sweep.point(size) for size in arguments.sizes]
    results = [*rows, *(each for point in points for each in (point.latency, point.bandwidth))]
    with ExitStack() as stack:
        weft = stack.enter_context(installed(arguments.build_dir))
        rigs = {network: make_rig(stack, weft, *network, not arguments.no_namespace)
                for network in {samples.row.network for samples in results}}
        if any(row.in_guest for row in arguments.rows):
            stack.enter_context(guest.prepared())
        measure(rigs, results, arguments.rounds)
    if rows:
        print(report.table(rows), end="\n\n")
    if points:
        print(sweep.table(points), sweep.verdict(points), sep="\n\n", end="\n\n")
    print(f"Medians of {arguments.rounds} interleaved rounds. {report.machine()};"
          f" load average {load:.1f} at the start.")
    if points:
        plot.draw(points, arguments.plot)
        print(f"The plot is in {arguments.plot}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except Failed as failure:
        sys.exit(f"bench: {failure}")
