"""Scripts in a `weft lab`, as an ordinary user, on a host of the test's own."""

import pytest

from harness.host import succeeded

# Shell functions for the scripts below.
PRELUDE = """set -e
listening() { until weft lab on $1 grep -q "/listen/tcp/$2/" /proc/net/unix; do :; done; }
reaches() { weft lab on $1 ping -c 1 -W $3 $2 >/dev/null 2>&1 && echo yes || echo no; }
"""


@pytest.fixture
def lab(installation, host):
    def start(script, *options, **how):
        return host.start([installation.weft, "lab", *options, "--", "bash", "-c",
                           PRELUDE + script], **how)
    return start


@pytest.fixture
def lines(lab):
    def run(script, *options):
        return succeeded(lab(script, *options).finish()).out.splitlines()
    return run
