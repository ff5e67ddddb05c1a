"""Other compilers, another processor and other distributions. What they build is kept."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.host import TcpListener, succeeded

SOURCE = Path(__file__).parents[2]
WORK = SOURCE / "build-other"


@pytest.fixture(scope="session")
def compiled():
    def compile_into(name, *options, targets=()):
        folder = WORK / name
        subprocess.run(["cmake", "-S", SOURCE, "-B", folder, "-DWEFT_WERROR=ON", *options],
                       check=True)
        subprocess.run(["cmake", "--build", folder, "--parallel", str(os.cpu_count()), "--target",
                        *(targets or ["all"]), "--", "-k"], check=True)
        return folder
    return compile_into


@pytest.fixture(scope="session")
def debian_root():
    def unpack(name, release, *packages, architecture=None):
        """The packages are unpacked and not configured, so none of their programs has to run."""
        root = WORK / name
        if not (root / "complete").exists():
            subprocess.run(["rm", "-rf", root], check=True)
            WORK.mkdir(exist_ok=True)
            subprocess.run(["mmdebstrap", "--quiet", "--variant=extract",
                            *([f"--architectures={architecture}"] if architecture else []),
                            f"--include={','.join(packages)}", release, root], check=True)
            (root / "complete").touch()
        return root
    return unpack


@pytest.fixture
def runs_perftest(host):
    def check(*weft, place=host):
        command = [*weft, "run", "--require-traffic", "--", "ib_write_bw", "-F", "-n", 200]
        server = place.serve(command, TcpListener(18515))
        client = succeeded(place.run([*command, place.ipv4]))
        assert re.search(r"^ *65536 +200 ", client.out, re.MULTILINE)
        assert "weft:" not in client.text + succeeded(server.finish()).text
    return check
