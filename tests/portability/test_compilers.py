"""The oldest and the newest compilers build Weft without a warning, and the result works."""

import platform
import subprocess

import pytest

from harness import conda
from harness.installation import open_to_all


def debian(c, cxx):
    return [f"-DCMAKE_C_COMPILER={c}", f"-DCMAKE_CXX_COMPILER={cxx}"]


def newest(name, package, c, cxx):
    """With the newest rdma-core's headers."""
    prefix = conda.environment(name, package, "rdma-core>=65", "fmt", "cli11", "nlohmann_json",
                               "libdeflate")
    return [*debian(prefix / "bin" / c, prefix / "bin" / cxx), f"-DCMAKE_PREFIX_PATH={prefix}"]


def oldest():
    """Ubuntu 22.04's compiler and libraries, as far as conda-forge has them."""
    prefix = conda.environment("oldest", "fmt=8.1", "nlohmann_json=3.10", "libdeflate=1.10")
    return [*debian("gcc-11", "g++-11"), f"-DCMAKE_PREFIX_PATH={prefix}"]


CONDA = f"{platform.machine()}-conda-linux-gnu"
COMPILERS = {
    "gcc-11": oldest,
    "clang": lambda: debian("clang", "clang++"),
    "newest-gcc": lambda: newest("gcc", "gxx", f"{CONDA}-gcc", f"{CONDA}-g++"),
    "newest-clang": lambda: newest("clang", "clangxx", "clang", "clang++"),
}


@pytest.mark.parametrize("name", COMPILERS)
def test_its_build_runs_perftest(compiled, host, runs_perftest, name):
    prefix = host.home / "installed"
    subprocess.run(["cmake", "--install", compiled(name, *COMPILERS[name]()), "--prefix", prefix],
                   check=True, stdout=subprocess.DEVNULL)
    open_to_all(prefix)
    runs_perftest(prefix / "bin/weft")
