"""Measures stock perftest on Weft beside its peers, and prints a Markdown table."""

import argparse
import os
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from bench import report
from bench.measures import Rig
from bench.rows import ROWS, Row
from harness.host import Host
from harness.installation import installed
from harness.network import Network
from harness.process import Failed


def parse_arguments() -> argparse.Namespace:
    names = [row.name for row in ROWS]
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=names, default=names, metavar="ROW",
                        help=f"any of: {', '.join(names)} (default: all)")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--build-dir", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--no-namespace", action="store_true",
                        help="use this machine's own loopback, where namespaces are forbidden")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def measure(rig: Rig, rows: list[Row], rounds: int) -> list[report.Samples]:
    results = [report.Samples(row) for row in rows]
    for number in range(1, rounds + 1):
        for samples in results:
            row = samples.row
            turns = [(row.weft, samples.weft), *([(row.peer, samples.peer)] if row.peer else [])]
            # They take turns to go first, in case one run warms the machine for the next.
            for side, figures in turns if number % 2 else reversed(turns):
                figures.append(side.take(rig, row.unit))
                print(f"[{number}/{rounds}] {side.label}: {figures[-1]:.3g} {row.unit.value}",
                      file=sys.stderr)
    return results


def main() -> None:
    arguments = parse_arguments()
    load = os.getloadavg()[0]
    with ExitStack() as stack:
        weft = stack.enter_context(installed(arguments.build_dir))
        host = (stack.enter_context(closing(Host())) if arguments.no_namespace
                else stack.enter_context(closing(Network())).add_host())
        rows = [row for row in ROWS if row.name in arguments.rows]
        results = measure(Rig(host, weft), rows, arguments.rounds)
    print(report.table(results))
    print(f"\nMedians of {arguments.rounds} interleaved rounds. {report.machine()};"
          f" load average {load:.1f} at the start.")


if __name__ == "__main__":
    try:
        main()
    except Failed as failure:
        sys.exit(f"bench: {failure}")
