"""An installed tree and the Debian package work wherever they are put."""

import os
import shutil
import subprocess

import pytest

from harness.installation import Installation, open_to_all

OWN_FAILURE = 125


def copy_to(installation, prefix):
    for part in ("bin", "lib"):
        shutil.copytree(installation.prefix / part, prefix / part, symlinks=True)
    open_to_all(prefix)
    return Installation(prefix)


def assert_uses_its_own_libraries(host, weft, libraries, launcher=()):
    result = host.run([*launcher, weft, "run", "sh", "-c", "ibv_devices; cat /proc/self/maps"])
    assert (result.status, result.err) == (0, "")
    assert "weft0" in result.out
    mapped = {line[line.index("/"):] for line in result.out.splitlines()
              if "libibverbs" in line or "librdmacm" in line}
    assert {os.path.dirname(path) for path in mapped} == {str(libraries)}


@pytest.mark.parametrize("name", ["plain", "with space", "with:colon", "$ORIGIN"])
def test_a_moved_tree_works(installation, host, name):
    moved = copy_to(installation, host.home / name)
    assert_uses_its_own_libraries(host, moved.weft, moved.libraries)


def test_a_link_to_the_command_works(installation, host):
    (host.home / "weft").symlink_to(installation.weft)
    assert_uses_its_own_libraries(host, "./weft", installation.libraries)


def test_the_inner_of_two_installations_wins(installation, host):
    inner = copy_to(installation, host.home / "inner")
    assert_uses_its_own_libraries(host, inner.weft, inner.libraries, installation.run([]))


def test_no_link_is_made_where_others_could_change_it(installation, host):
    moved = copy_to(installation, host.home / "with space")
    result = host.run(["sh", "-c", 'mkdir -m 777 "weft-$(id -u)"; "$0" run true', moved.weft])
    assert result.status == OWN_FAILURE and "only this user can change" in result.err


@pytest.mark.parametrize("name", ["librdmacm.so.1", "libweft-hooks.so"])
def test_missing_libraries_are_named(installation, host, name):
    broken = copy_to(installation, host.home / "broken")
    (broken.libraries / name).unlink()
    result = host.run(broken.run(["true"]))
    assert result.status == OWN_FAILURE and f"{broken.libraries}/{name}" in result.err


@pytest.fixture(scope="module")
def package(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    subprocess.run(["cpack", "--config", build / "CPackConfig.cmake", "-B", folder], check=True)
    (deb,) = folder.glob("weft_*.deb")
    return deb


def test_the_package_runs_unpacked(package, host):
    root = host.home / "unpacked"
    subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    unpacked = Installation(root / "usr")
    assert_uses_its_own_libraries(host, unpacked.weft, unpacked.libraries)
    assert host.run([unpacked.weft, "doctor"]).status == 0

    assert os.listdir(root) == ["usr"] and os.listdir(root / "usr/lib") == ["weft"]
    for path in ("lib/weft/libibverbs.so", "lib/weft/librdmacm.so", "lib/weft/libweft-hooks.so",
                 "share/man/man1/weft.1"):
        assert (unpacked.prefix / path).exists()


def test_the_package_neither_needs_nor_replaces_the_systems_libraries(package):
    fields = subprocess.run(
        ["dpkg-deb", "--field", package, "Depends", "Provides", "Replaces", "Conflicts"],
        check=True, capture_output=True, text=True).stdout
    assert "libc6" in fields
    assert "verbs" not in fields and "rdma" not in fields
