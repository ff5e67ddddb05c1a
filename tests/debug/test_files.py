"""What Weft writes is private, replaces no other kind of file, and is safe under RLIMIT_FSIZE."""

import json
import os
import stat
from contextlib import closing

import pytest

from harness.host import Host, succeeded

BAD_USAGE = 2
WRITERS = pytest.mark.parametrize("writer", [
    "$0 run --capture out ibv_devinfo", "WEFT_CAPTURE=out $0 run ibv_devinfo",
    "$0 run env WEFT_CAPTURE=out ibv_devinfo", "$0 sweep --capture out ibv_devices",
    "$0 run --report out true", "$0 sweep --report out ibv_devices"])
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="a second user needs the real root")


@pytest.fixture
def shell(installation, host):
    return lambda script, *words: host.run(
        ["sh", "-c", f"umask 0; {script}", installation.weft, *words])


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@WRITERS
def test_a_new_or_reused_file_is_private(shell, host, writer):
    succeeded(shell(writer))
    assert mode(host.home / "out") == 0o600
    succeeded(shell(f"mv out target; chmod 666 target; ln -s target out; {writer}"))
    assert mode(host.home / "target") == 0o600 and (host.home / "out").is_symlink()


@WRITERS
@pytest.mark.parametrize("contents", [b"\n\r\r\nnot a capture", b'{"status": 0, "mine": 1}'])
def test_another_kind_of_file_is_left_as_it_was(shell, host, writer, contents):
    succeeded(shell("touch target; ln -s target out"))
    (host.home / "target").write_bytes(contents)
    result = shell(writer)
    assert result.status != 0 and "it holds something other than" in result.err
    assert ((host.home / "out").read_bytes(), mode(host.home / "out")) == (contents, 0o666)


def test_a_report_replaces_either_kind_of_report(shell, host):
    succeeded(shell("$0 sweep --report out ibv_devices && $0 run --report out true"))
    assert json.loads((host.home / "out").read_text())["status"] == 0


@as_root
@WRITERS
def test_a_file_that_another_user_planted_is_refused(shell, host, writer):
    (host.home / "out").touch()
    (host.home / "out").chmod(0o666)
    result = shell(writer)
    assert result.status != 0 and "it belongs to user 0" in result.err
    assert (host.home / "out").stat().st_size == 0


@pytest.mark.parametrize("script", [
    "{} /dev/stdout", "{} /dev/stdout | cat", "{} /dev/fd/7 7>&1 >/dev/null",
    "mkfifo pipe; cat pipe & {} pipe; wait; test -p pipe"])
def test_a_report_goes_into_a_stream(shell, host, script):
    script = script.format('report() { "$0" run --report "$1" true; }; report')
    succeeded(shell(f"{{ echo before; {script}; echo after; }} >log"))
    first, *report, last = (host.home / "log").read_text().splitlines()
    assert (first, json.loads("".join(report))["status"], last) == ("before", 0, "after")
    assert mode(host.home / "log") == 0o666


def test_a_capture_refuses_a_device(shell):
    result = shell("$0 run --capture /dev/null true")
    assert result.status == BAD_USAGE and "not a regular file" in result.err


@as_root
@pytest.mark.parametrize("supervisor", [["run", "--check"], ["sweep"]])
def test_another_user_can_report_but_not_read(installation, twins, supervisor):
    script = ('folder=${WEFT_JOURNAL%/*}; ls "$folder" || cat "$WEFT_JOURNAL" || '
              'ls "${WEFT_EVIDENCE-$folder}" || exec "$0" "$1"')
    scenario = "wrong_goto" if supervisor == ["sweep"] else "leak_at_close"
    with closing(Host(privileged=True)) as root:
        result = root.run([installation.weft, *supervisor, "--wire=local",
                           f"--fabric={os.getpid()}", "setpriv", "--reuid=65534", "sh", "-c",
                           script, twins.program, scenario], {"TMPDIR": "/tmp"})
    assert result.status == 66


def test_a_full_capture_ends_and_the_program_goes_on(puppet, host):
    limit = 1 << 26
    succeeded(puppet("--capture=out").finish())
    for size in (limit - 8, limit):
        os.truncate(host.home / "out", size)
        process = puppet(launcher=["prlimit", f"--fsize={limit}", "env", "WEFT_CAPTURE=out"])
        assert process.ask("send") == "success"
        assert succeeded(process.finish()).err == "weft: the capture ends here: File too large\n"
        assert (host.home / "out").stat().st_size == size


@pytest.mark.parametrize("limit", [0, 20])
def test_a_full_journal_or_stderr_ends_no_program(shell, twins, limit):
    script = f'prlimit --fsize={limit} "$0" wrong_goto 2>log; echo $?'
    result = shell('"$0" run --fault ibv_get_device_list sh -c "$1" "$2"', script, twins.program)
    assert result.out == "1\n"


def test_half_a_record_does_not_hide_the_next(shell, twins):
    script = 'printf half >>"$WEFT_JOURNAL"; "$0" leak_at_close'
    assert shell('"$0" run --check sh -c "$1" "$2"', script, twins.program).status == 66
