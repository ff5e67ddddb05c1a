"""A plugin beside its own copy of rdma-core's libibverbs, as a Python wheel ships it."""

import subprocess
import sysconfig
from pathlib import Path

from harness.installation import open_to_all

SYSTEM_VERBS = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "libibverbs.so.1")
RENAMED = "libibverbs-0a1b2c3d.so.1"
PLUGIN = """
#include <infiniband/verbs.h>
int count(void) { int count = 0; ibv_get_device_list(&count); return count; }
"""


def bundled_plugin(folder: Path) -> Path:
    """Its `count` gives the number of devices. The copy also has the name libibverbs.so."""
    copy, plugin = folder / RENAMED, folder / "plugin.so"
    copy.write_bytes(SYSTEM_VERBS.read_bytes())
    subprocess.run(["patchelf", "--set-soname", RENAMED, copy], check=True)
    (folder / "libibverbs.so").symlink_to(RENAMED)
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-xnone", copy, "-o", plugin,
                    "-Wl,--disable-new-dtags,-rpath,$ORIGIN"], input=PLUGIN, text=True, check=True)
    open_to_all(folder)
    return plugin
