"""Environments from conda-forge, which are kept between runs."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from harness.installation import open_to_all
from harness.process import Failed

# Outside the checkout, which the tests' user may be unable to read.
STORE = Path(f"/var/tmp/weft-applications-{os.geteuid()}")


def environment(name: str, *packages: str) -> Path:
    STORE.mkdir(exist_ok=True)
    if STORE.lstat().st_uid != os.geteuid():
        raise Failed(f"{STORE} belongs to another user")
    prefix = STORE / name
    if not (prefix / "complete").exists():
        if not shutil.which("micromamba"):
            raise Failed("this needs micromamba (https://mamba.readthedocs.io)")
        subprocess.run(["micromamba", "create", "--quiet", "--yes", "--always-copy", "--prefix",
                        prefix, "--override-channels", "--channel", "conda-forge", *packages],
                       check=True)
        open_to_all(STORE)
        (prefix / "complete").touch()
    return prefix


def versions(name: str) -> dict[str, str]:
    """Of the packages in an environment."""
    records = (json.loads(path.read_text()) for path in STORE.glob(f"{name}/conda-meta/*.json"))
    return {record["name"]: record["version"] for record in records}
