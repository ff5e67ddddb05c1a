"""The view of the device in /sys, in /dev and by netlink."""

import re
import shutil
from pathlib import Path

import pytest

DEVICE = "/sys/class/infiniband/weft0"
HOME = "/sys/devices/virtual/infiniband/weft0"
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
    ("/sys/class/infiniband_verbs", "abi_version uverbs0"),
    ("/dev/infiniband/", "rdma_cm uverbs0"),
    ("/sys/class/misc/rdma_cm", "abi_version dev subsystem uevent"),
    (f"{DEVICE}/device/net/", "nic0"),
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
        f"{PORT}/gids/1": "0000:0000:0000:0000:0000:ffff:0a4d:0001",
        f"{PORT}/gid_attrs/types/1": "RoCE v2",
        f"{PORT}/gid_attrs/ndevs/1": "nic0",
        f"{PORT}/counters/port_xmit_data": "0",
        "/sys/class/infiniband_verbs/uverbs0/ibdev": "weft0",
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
    found = shell(f"find {DEVICE}/ -type f -printf '%P\\n'").split()
    assert "ports/1/state" in found
    copied = shell(f"cp -r --no-preserve=mode {DEVICE}/ copy; find copy -type f -printf '%P\\n'")
    assert sorted(copied.split()) == sorted(found)
    assert shell(f"grep -rl LinkUp {DEVICE}") == f"{PORT}/phys_state\n"
    assert re.search(r"^-r--r--r-- .* state$", shell(f"ls -laR {HOME}"), re.MULTILINE)
    assert shell(f"realpath -e {PORT}/../../device") == f"{HOME}/device\n"


def test_a_class_links_to_its_devices(shell):
    assert shell(f"find /sys/class/infiniband -type l; readlink {DEVICE}").split() == [
        DEVICE, "../../devices/virtual/infiniband/weft0"]


@pytest.mark.parametrize("interpreter", ["dash", "bash", "zsh"])
def test_a_shell_and_its_children_work_inside_and_leave_nothing(shell, interpreter):
    script = ("cd /sys/class; cd infiniband; echo *; cd weft0/ports; cat */state; /bin/pwd; "
              "find . -name lid -execdir cat {} +; cd -P ../../../..; /bin/pwd")
    assert shell(f"{interpreter} -ec '{script}'; ls -A").splitlines() == [
        "weft0", "4: ACTIVE", f"{HOME}/ports", "0x0", "/sys/devices"]
    assert not list(Path("/dev/shm").glob("weft-sysfs-*"))


def test_the_real_folders_above_list_it_beside_their_own(shell, host):
    script = "ls -d /dev/* /sys/class/*; find /sys/devices/virtual -maxdepth 2"
    real, seen = (set(text.split()) for text in (host.run(["sh", "-c", script]).out, shell(script)))
    assert seen >= real | {"/dev/infiniband", "/sys/class/infiniband", HOME}
    assert all("infiniband" in path or "rdma_cm" in path for path in seen - real)


@pytest.mark.parametrize("command, options, pattern", [
    ("ibstatus", [], r"'weft0' port 1 status:(.|\n)*state:\s+4: ACTIVE"),
    ("ibstat", [], r"CA 'weft0'(.|\n)*State: Active"),
    ("rdma link", [], r"^link weft0/1 state ACTIVE physical_state LINK_UP netdev nic0 $"),
    ("rdma link show weft0/1", ["--link", "infiniband"], r"subnet_prefix fe80:\S+ lid [1-9]"),
    ("rdma dev", [], r"^0: weft0: node_type ca fw \S+ node_guid \w{4}:"),
    ("rdma -j dev show weft0", ["--wire", "iwarp"], r'"node_type":"rnic"')])
def test_an_administrators_tool_shows_the_device(shell, command, options, pattern):
    assert re.search(pattern, shell(command, *options))


def test_netlink_refuses_what_it_cannot_answer_truly(weft, host):
    result = host.run(weft.command(["rdma", "resource", "show", "qp"], traffic=False))
    assert result.status != 0 and "not supported" in result.err


def test_the_device_node_is_a_character_device(shell):
    assert shell("n=/dev/infiniband/uverbs0; test -w $n; stat -c %F $n") == (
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
    script = "umask 027; rm -f f; echo x >f; stat -c %a f; ls /sys/kernel /sys/class/net /dev/null"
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
