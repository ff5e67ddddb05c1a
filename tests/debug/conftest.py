"""Runs the scenarios of clients/, each of which has a mistake and a corrected twin."""

import json

import pytest


class Twins:
    def __init__(self, installation, host):
        self._installation = installation
        self._host = host
        self.program = installation.helper("twins")

    def command(self, scenario, *options):
        """`scenario` is a name, perhaps followed by " fixed"."""
        return self._installation.run([self.program, *scenario.split()], *options)

    def run(self, scenario, *options, **env):
        return self._host.run(self.command(scenario, *options), env)

    def check(self, scenario, *options):
        """Gives the result and the report."""
        result = self.run(scenario, "--report", "report.json", *options)
        return result, json.loads((self._host.home / "report.json").read_text())


@pytest.fixture
def twins(installation, host):
    return Twins(installation, host)


@pytest.fixture
def cli(installation, host):
    return lambda *words, **env: host.run([installation.weft, *words], env)


@pytest.fixture
def puppet(twins, host):
    """Starts a connected process that obeys lines. Its `rdma_pid` is not that of a supervisor."""
    def start(*options, launcher=()):
        command = twins.command("puppet", *options)
        process = host.start([*command[:-2], *launcher, *command[-2:]], interactive=True)
        process.await_condition(lambda: "\n" in process.so_far().out, "its PID")
        process.rdma_pid = int(process.so_far().out)
        return process

    return start
