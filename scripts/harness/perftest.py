"""What perftest prints."""

import re

from harness.process import Result


def assert_measured(client: Result, iterations: int) -> None:
    """On a busy machine it can fail to calibrate its clock. It says so, and prints inf."""
    figure = r"\S+" if "Correlation coefficient" in client.err else r"[\d.]+"
    assert re.search(rf"^ *\d+ +{iterations} +{figure} +{figure}\s", client.out, re.M), client
