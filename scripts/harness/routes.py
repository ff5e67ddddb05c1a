"""Reads what the helper `routes` prints."""

from harness.host import succeeded
from harness.process import Result

TRAFFIC_CLASS = "104"


def facts(result: Result) -> dict[str, str]:
    return dict(word.split("=") for word in succeeded(result).out.split())


def timed_facts(result: Result) -> tuple[dict[str, str], int]:
    """Gives the milliseconds apart."""
    found = facts(result)
    return found, int(found.pop("ms"))
