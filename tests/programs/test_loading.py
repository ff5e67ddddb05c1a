"""What the libraries export and need, and the less usual ways to load them."""

import re
import subprocess
from pathlib import Path

import pytest

from harness.bundles import RENAMED, SYSTEM_VERBS, bundled_plugin

LISTS = Path(__file__).parent / "exports"
PRIVATE_VERSIONS = range(25, 100)


def tool(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def listed(name):
    return {line for line in (LISTS / name).read_text().splitlines() if not line.startswith("#")}


def symbols(library, versions=False):
    """nm shows a version itself as an absolute symbol."""
    rows = (line.split() for line in tool("nm", "-D", "--defined-only", library).splitlines())
    return {name.removesuffix("@@Base") for _, kind, name in rows if (kind == "A") == versions}


def needed_by(dynamic):
    needed = re.findall(r"Shared library: \[(.*)\]", dynamic)
    return {library for library in needed if not library.startswith("ld-linux")}


def test_libibverbs_exports_exactly_its_lists(installation):
    assert symbols(installation.libraries / "libibverbs.so.1") == {
        *listed("ibverbs.txt"), *listed("ibverbs-private.txt"), *listed("libc.txt"),
        *(f"verbs_register_driver_{version}" for version in PRIVATE_VERSIONS),
        "weft_descriptor_calls", "weft_rdmacm_calls"}


def test_libibverbs_declares_the_versions_that_vendor_libraries_ask_for(installation):
    declared = symbols(installation.libraries / "libibverbs.so.1", versions=True)
    assert declared >= {f"IBVERBS_PRIVATE_{version}" for version in PRIVATE_VERSIONS}


def test_librdmacm_exports_exactly_its_list(installation):
    assert symbols(installation.libraries / "librdmacm.so.1") == listed("rdmacm.txt")


def test_the_hooks_export_exactly_their_list(installation):
    assert symbols(installation.libraries / "libweft-hooks.so") == listed("hooks.txt")


def test_the_hooks_need_only_libc(installation):
    dynamic = tool("readelf", "--dynamic", installation.libraries / "libweft-hooks.so")
    assert needed_by(dynamic) == {"libc.so.6"}


@pytest.mark.parametrize("name, ours", [("libibverbs", set()), ("librdmacm", {"libibverbs.so.1"})])
def test_a_library_needs_only_libc_and_libgcc(installation, name, ours):
    dynamic = tool("readelf", "--dynamic", installation.libraries / f"{name}.so")
    assert f"soname: [{name}.so.1]" in dynamic
    assert needed_by(dynamic) <= {"libc.so.6", "libgcc_s.so.1", *ours}


@pytest.mark.parametrize("client", ["self_send_dlopen", "self_send_asan"])
def test_a_client_moves_data(weft, installation, client):
    assert weft.run([installation.helper(client)]).out == "weft0 delivered: hello\n"


@pytest.mark.parametrize("name", ["libibverbs.so", f"./{RENAMED}", SYSTEM_VERBS, "./plugin.so"])
def test_every_name_of_libibverbs_leads_to_weft(weft, host, name):
    bundled_plugin(host.home)
    script = """if True:
        import ctypes, sys
        library, count = ctypes.CDLL(sys.argv[1]), ctypes.c_int()
        if "plugin" in sys.argv[1]:
            count.value = library.count()
        else:
            library.ibv_get_device_list(ctypes.byref(count))
        print(count.value)"""
    command = ["env", "LD_LIBRARY_PATH=.", "/usr/bin/python3", "-c", script, name]
    assert weft.run(command, traffic=False).out == "1\n"


def test_dlopen_still_searches_the_runpath_of_its_caller(weft, host):
    (host.home / "private").mkdir()
    bundled_plugin(host.home / "private")
    subprocess.run(["cc", "-xc", "-", "-o", host.home / "opener", "-Wl,-rpath,$ORIGIN/private"],
                   input='#include <dlfcn.h>\nint main() { return !dlopen("plugin.so", 1); }',
                   text=True, check=True)
    (host.home / "opener").chmod(0o755)
    assert weft.run(["./opener"], traffic=False).status == 0


@pytest.mark.parametrize("name", ["libibverbs", "librdmacm"])
def test_a_library_makes_no_call_that_librspreload_would_hand_back_to_it(installation, name):
    used = tool("nm", "-D", "--undefined-only", installation.libraries / f"{name}.so")
    assert not re.search(r" (socket|accept4?|epoll_\w+)@", used)


def test_dlopen_needs_no_preload(weft, installation):
    command = ["env", "-u", "LD_PRELOAD", installation.helper("self_send_dlopen")]
    assert weft.run(command).out == "weft0 delivered: hello\n"


def test_a_program_that_never_uses_rdma_gains_no_thread_descriptor_or_handler(weft, host):
    script = "ls /proc/$$/fd; grep -E '^(Threads|Sig(Cgt|Ign))' /proc/$$/status"
    command = ["sh", "-c", script]
    assert weft.run(command, traffic=False).out == host.run(command).out
