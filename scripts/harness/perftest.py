"""What perftest prints."""

import re

from harness.process import Result


def assert_measured(client: Result, iterations: int) -> float | None:
    """Gives the second figure, or None if it says that it could not calibrate its clock.

    That happens on a busy machine, and its figures are then inf.
    """
    has_clock = "Correlation coefficient" not in client.err
    figure = r"[\d.]+" if has_clock else r"\S+"
    row = re.search(rf"^ *\d+ +{iterations} +{figure} +({figure})\s", client.out, re.MULTILINE)
    assert row, client
    return float(row[1]) if has_clock else None
