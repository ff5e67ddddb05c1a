"""Each way to install Weft runs perftest outside the checkout."""

import re
import subprocess
from pathlib import Path

import pytest

from harness import conda
from harness.installation import open_to_all

SOURCE = Path(__file__).parents[2]


def set_up(source, prefix, *tarball):
    """As the GitHub action does."""
    subprocess.run([source / "scripts/set-up", prefix, *tarball], check=True)
    open_to_all(prefix)
    return prefix / "bin/weft"


@pytest.fixture
def tarball(build):
    (path,) = build.glob("weft-*-linux-*.tar.gz")
    return path


def test_the_tarball(tarball, host, runs_perftest):
    runs_perftest(set_up(SOURCE, host.home / "weft", tarball.as_uri()))


def test_the_tarball_needs_only_glibc_2_28(tarball, tmp_path):
    set_up(SOURCE, tmp_path, tarball)
    programs = [path for path in tmp_path.rglob("*")
                if path.is_file() and path.read_bytes().startswith(b"\x7fELF")]
    listing = subprocess.check_output(["readelf", "-dVW", *programs], text=True)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", listing))) <= 28
    assert set(re.findall(r"NEEDED.*\[(?:lib)?([a-z_]+)", listing)) <= {
        "c", "m", "dl", "rt", "pthread", "ld", "gcc_s", "ibverbs", "rdmacm"}
    assert set(re.findall(r"PATH\).*\[(.*)\]", listing)) <= {"$ORIGIN"}


def test_the_tarball_in_the_root_folder_of_debian_11(tarball, debian_root, network, host,
                                                     runs_perftest):
    root = debian_root("bullseye", "bullseye", "perftest")
    subprocess.run(["rm", "-rf", root / "opt/weft"], check=True)
    set_up(SOURCE, root / "opt/weft", tarball)
    network.configure(host, *(f"mkdir -p {root}/{name} && mount --rbind /{name} {root}/{name}"
                              for name in ("proc", "sys", "dev", "tmp")))
    runs_perftest("chroot", root, "/opt/weft/bin/weft", place=network.administrator(host))


def test_the_debian_package(build, host, runs_perftest):
    (package,) = build.glob("weft_*.deb")
    subprocess.run(["dpkg-deb", "--extract", package, host.home / "root"], check=True)
    runs_perftest(host.home / "root/usr/bin/weft")


def test_a_build_from_a_git_url(host, tmp_path, runs_perftest):
    subprocess.run(["git", "clone", "--quiet", SOURCE.as_uri(), tmp_path / "clone"], check=True)
    weft = set_up(tmp_path / "clone", host.home / "weft")
    subprocess.run(["rm", "-rf", tmp_path / "clone"], check=True)
    runs_perftest(weft)


def test_the_conda_recipe_builds_and_passes_its_own_tests(tmp_path):
    tools = conda.environment("packaging", "rattler-build")
    subprocess.run([tools / "bin/rattler-build", "build", "--recipe", SOURCE / "packaging/conda",
                    "--channel", "conda-forge", "--output-dir", tmp_path], check=True)
    assert list(tmp_path.glob("linux-*/weft-*.conda"))
