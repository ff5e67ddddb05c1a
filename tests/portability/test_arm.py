"""The unit and verbs suites on an emulated aarch64 Linux, whose pages are 16 KiB.

An emulator on x86-64 keeps that processor's memory order, so this cannot show a missing fence.
"""

import json
import lzma
import shlex
import shutil
import subprocess

import pytest

MODULES = ["veth", "llc", "stp", "bridge"]
INIT = """#!/bin/busybox sh
/bin/busybox mkdir -p /busybox && /bin/busybox --install -s /busybox
export PATH=/usr/bin:/bin:/usr/sbin:/sbin:/busybox
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev
for module in {modules}; do insmod /$module.ko; done
ip link set lo up; echo 127.0.0.1 localhost >/etc/hosts
{command}
echo "status $?"
poweroff -f
"""


@pytest.fixture(scope="module")
def root(debian_root):
    return debian_root(
        "arm-root", "bookworm", "busybox-static", "bash", "iproute2", "libc6-dev", "libstdc++6",
        "libdeflate-dev", "librdmacm-dev", "libfmt-dev", "libcli11-dev", "nlohmann-json3-dev",
        "libgtest-dev", "libgmock-dev", "libisal-dev", architecture="arm64")


@pytest.fixture(scope="module")
def kernel(debian_root):
    return debian_root("arm-kernel", "trixie", "linux-image-arm64-16k", architecture="arm64")


@pytest.fixture(scope="module")
def cross_build(compiled, root):
    return compiled(
        "arm", "-DWEFT_TESTS=ON", "-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
        "-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc", "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++",
        f"-DCMAKE_SYSROOT={root}", "-DCMAKE_LIBRARY_ARCHITECTURE=aarch64-linux-gnu",
        targets=["weft", "ibverbs", "rdmacm", "unit_test", "verbs_test"])


def command_of(build, suite):
    listing = json.loads(subprocess.check_output(
        ["ctest", "--test-dir", build, "--show-only=json-v1"]))
    return next(test["command"] for test in listing["tests"] if test["name"] == suite)


@pytest.mark.parametrize("suite", ["unit", "verbs.default", "verbs.roce", "verbs.iwarp"])
def test_suite(root, kernel, cross_build, tmp_path, suite):
    tree = tmp_path / "tree"
    shutil.copytree(root, tree, symlinks=True,
                    ignore=shutil.ignore_patterns("dev", "share", "include", "*.a"))
    for folder in (cross_build / "bin", cross_build / "lib"):
        shutil.copytree(folder, tree / folder.relative_to("/"), symlinks=True)
    (tree / "dev").mkdir()
    for module in MODULES:
        packed = next(kernel.rglob(f"{module}.ko.xz")).read_bytes()
        (tree / f"{module}.ko").write_bytes(lzma.decompress(packed))
    (tree / "init").write_text(
        INIT.format(modules=" ".join(MODULES), command=shlex.join(command_of(cross_build, suite))))
    subprocess.run("chmod -R a+rX . && chmod +x init && find . | cpio --quiet -oH newc >../initrd",
                   shell=True, cwd=tree, check=True)
    console = subprocess.run(
        ["qemu-system-aarch64", "-machine", "virt", "-cpu", "neoverse-n1", "-smp", "2", "-m", "6G",
         "-nographic", "-nic", "none", "-no-reboot", "-kernel", next(kernel.glob("boot/vmlinuz-*")),
         "-initrd", tmp_path / "initrd", "-append", "quiet panic=-1 TERM=dumb"],
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace", check=True,
        timeout=3600).stdout
    print(console)
    assert "[  PASSED  ]" in console and "status 0\n" in console
