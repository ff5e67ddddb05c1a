"""rdma-core's own tests, as Debian ships them with python3-pyverbs."""

import gzip
import re
from collections import Counter
from pathlib import Path

from harness.installation import open_to_all

SHIPPED = Path("/usr/share/doc/rdma-core/tests")
VENDORS = re.compile("mlx5|efa|cuda")
FEWEST_PASSES = 130


def unpack(folder):
    folder.mkdir()
    for file in SHIPPED.glob("*.py*"):
        if not (file.name.startswith("test_") and VENDORS.search(file.name)):
            content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else (
                file.read_bytes())
            (folder / file.name.removesuffix(".gz")).write_bytes(content)
    open_to_all(folder)


def test_the_vendor_neutral_tests_pass(weft, host, capsys):
    unpack(host.home / "tests")
    # Many of them provoke errors, so explanations are expected here.
    command = ["/usr/bin/python3", "tests/run_tests.py", "--dev", "weft0", "-v"]
    result = host.run(weft.command(command), timeout=600)

    skips = Counter(re.findall(r"\bskipped ['\"](.*)['\"]$", result.err, re.MULTILINE))
    passes = len(re.findall(r"(?:^|\.\.\. )ok$", result.err, re.MULTILINE))
    with capsys.disabled():
        print(f"\nrdma-core's tests: {passes} passed, {skips.total()} skipped")
        for reason, count in skips.most_common():
            print(f"{count:5}  {reason}")

    assert re.findall(r"^(?:FAIL|ERROR): .*", result.err, re.MULTILINE) == []
    assert result.status == 0
    assert passes >= FEWEST_PASSES
