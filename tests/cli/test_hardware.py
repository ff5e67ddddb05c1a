"""--hardware never ends up on weft0. The tests' network namespaces have no adapter."""

import shutil

import pytest

PING = "ping 127.0.0.1 --count 1"


def assert_finds_no_adapter(result):
    assert result.status == 1 and "no RDMA device" in result.err and result.out == ""


@pytest.mark.parametrize("tool", [
    PING, "ping --rds 127.0.0.1 --count 1",
    *(f"bridge {kind} --listen rdma://127.0.0.1:9 --to tcp://127.0.0.1:9"
      for kind in ("nfs", "9p", "sdp"))])
@pytest.mark.parametrize("before", ["", 'eval "$("$0" env)";', '"$0" run'])
def test_it_leaves_an_enclosing_weft(installation, host, before, tool):
    assert_finds_no_adapter(
        host.run(["sh", "-c", f'{before} "$0" {tool} --hardware', installation.weft]))


def test_it_leaves_a_copy_of_the_libraries_and_ignores_settings(installation, host):
    shutil.copytree(installation.libraries, host.home / "copy")
    (host.home / "renamed.so").symlink_to("copy/libibverbs.so.1")
    result = host.run([installation.weft, *PING.split(), "--hardware"], {
        "LD_PRELOAD": "libm.so.6 ./renamed.so", "LD_LIBRARY_PATH": "/absent::copy/",
        "WEFT_CAPTURE": "packets", "WEFT_FAULT": "drop"})
    assert_finds_no_adapter(result)
    assert "fault" not in result.err and not (host.home / "packets").exists()


def test_it_keeps_other_libraries(installation, host):
    (host.home / "mine").mkdir()
    (host.home / "mine").chmod(0o755)
    for name in ("libibverbs.so.1", "librdmacm.so.1"):
        (host.home / "mine" / name).touch()
        (host.home / "mine" / name).chmod(0o644)
    result = host.run([installation.weft, *PING.split(), "--hardware"],
                      {"LD_LIBRARY_PATH": f"{installation.libraries}:mine"})
    assert "mine/lib" in result.err and "file too short" in result.err


def test_a_tool_refuses_if_the_loader_still_picks_weft(installation, host):
    tool = [installation.libraries / "weft-ping", "--hardware=1", "--", "127.0.0.1"]
    result = host.run(installation.run(tool))
    assert result.status == 1 and f"takes Weft's, {installation.libraries}" in result.err


def test_there_is_no_report_of_what_was_not_checked(installation, host):
    result = host.run([installation.weft, *PING.split(), "--hardware", "--report=report.json"])
    assert result.status == 2 and "--report is a setting of weft0" in result.err
