"""The view of /sys/class/infiniband and /dev/infiniband."""

import re
import shutil
from pathlib import Path

import pytest

DEVICE = "/sys/class/infiniband/weft0"
PORT = f"{DEVICE}/ports/1"


@pytest.fixture
def shell(weft):
    def run(script, *options):
        result = weft.run(["sh", "-ec", script], options=options, traffic=False)
        assert result.err == ""
        return result.out
    return run


@pytest.mark.parametrize("folder, names", [
    ("/sys/class/infiniband", "weft0"),
    ("/sys/class/infiniband_verbs", "abi_version uverbs_weft0"),
    ("/dev/infiniband/", "uverbs_weft0"),
    (f"{DEVICE}/device/net/", "eth0"),
    (f"{DEVICE}//./ports/1/..", "1")])
def test_ls_lists_a_folder(shell, folder, names):
    assert shell(f"ls {folder}").split() == names.split()


def test_files_have_the_kernels_formats(shell):
    formats = {
        f"{DEVICE}/node_type": "1: CA",
        f"{DEVICE}/board_id": "Weft",
        f"{DEVICE}/device/numa_node": "-1",
        f"{DEVICE}/device/local_cpus": "[137f]f*(,f{8})*",
        f"{PORT}/state": "4: ACTIVE",
        f"{PORT}/phys_state": "5: LinkUp",
        f"{PORT}/rate": r"[\d.]+ Gb/sec \(\d+X \w+\)",
        f"{PORT}/link_layer": "Ethernet",
        f"{PORT}/lid": "0x0",
        f"{PORT}/pkeys/0": "0xffff",
        f"{PORT}/gids/1": "0000:0000:0000:0000:0000:ffff:0a58:0001",
        f"{PORT}/gid_attrs/types/1": "RoCE v2",
        f"{PORT}/gid_attrs/ndevs/1": "eth0",
        f"{PORT}/counters/port_xmit_data": "0",
        "/sys/class/infiniband_verbs/uverbs_weft0/ibdev": "weft0",
    }
    lines = shell(f"cat {' '.join(formats)}").splitlines()
    for (path, pattern), line in zip(formats.items(), lines, strict=True):
        assert re.fullmatch(pattern, line), path


def test_files_agree_with_the_verbs(shell):
    guid, firmware, lid, layer, info = shell(
        f"cat {DEVICE}/node_guid {DEVICE}/fw_ver {PORT}/lid {PORT}/link_layer; ibv_devinfo",
        "--link", "infiniband").split("\n", 4)
    assert layer == "InfiniBand"
    for field, value in (("node_guid", guid), ("fw_ver", firmware), ("port_lid", int(lid, 16))):
        assert re.search(rf"{field}:\s+{value}\n", info)


def test_tools_that_walk_a_tree_see_the_same_files(shell):
    found = shell(f"find {DEVICE} -type f -printf '%P\\n'").split()
    assert "ports/1/state" in found
    copied = shell(f"cp -r --no-preserve=mode {DEVICE} copy; find copy -type f -printf '%P\\n'")
    assert sorted(copied.split()) == sorted(found)
    assert shell(f"grep -rl LinkUp {DEVICE}") == f"{PORT}/phys_state\n"
    assert re.search(r"^-r--r--r-- .* state$", shell("ls -laR /sys/class/infiniband"), re.MULTILINE)
    assert shell(f"realpath -e {PORT}/../../device") == f"{DEVICE}/device\n"


def test_the_device_node_is_a_character_device(shell):
    assert shell("n=/dev/infiniband/uverbs_weft0; test -w $n; stat -c %F $n") == (
        "character special file\n")


@pytest.mark.parametrize("script, message", [
    (f"cat {DEVICE}/absent", "No such file"),
    (f"cat {DEVICE}1/node_type", "No such file"),
    ("ls /sys/class/infiniband_absent", "No such file"),
    (f"cat {DEVICE}/node_type/", "Not a directory"),
    (f"ls {DEVICE}/node_type/below", "Not a directory"),
    (f"echo 0 >{PORT}/lid", "Permission denied")])
def test_a_wrong_use_gets_the_kernels_error(weft, host, script, message):
    result = host.run(weft.command(["sh", "-c", script], traffic=False))
    assert result.status != 0 and message in result.err


def test_other_paths_are_untouched(shell, host):
    script = "umask 027; rm -f f; echo x >f; stat -c %a f; ls /sys/class /sys/class/net /dev/null"
    assert shell(script) == host.run(["sh", "-ec", script]).out


def test_every_variant_of_each_call_answers(weft, host):
    here = Path(__file__).parent
    script = Path(shutil.copy(here / "clients/sysfs_variants.py", host.home))
    script.chmod(0o644)
    called = weft.run(["/usr/bin/python3", script], traffic=False).out.split()
    assert called == (here / "exports/libc.txt").read_text().splitlines()[1:]


@pytest.mark.parametrize("flavour", ["plain", "asan", "tsan"])
def test_the_view_survives_a_demanding_host(weft, installation, flavour):
    # GCC 12's sanitizers cannot start under the wider address randomisation of newer kernels.
    command = ["setarch", "-R", installation.helper(f"sysfs_host_{flavour}")]
    assert weft.run(command, traffic=False).out.splitlines() == [
        "before constructors: ok", "threads and forks: ok", "cancellation: ok"]
