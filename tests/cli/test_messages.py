"""No name drives a terminal or forges a line, whichever part of Weft prints it."""

import os
import shutil

import pytest

NAME = "a\x1b]0;b\x07\nc"
SHOWN = r"a\x1b]0;b\x07\x0ac"


def assert_shown(text):
    assert SHOWN in text and text.replace("\n", "").isprintable()


@pytest.mark.parametrize("words", [
    "@", "run --@ true", "run ./@.absent", "run --require-traffic ./@", "run --fault @ true",
    "run --wire @ true", "run --capture @/x true", "run --report @/x true",
    "run --suppressions @/x true", "doctor ./@", "doctor ./@.absent", "sweep ./@",
    "sweep --timeout @ true", "ps @", "top --count @", "inject 1 @", "env @", "ping --mode @",
    "ping 127.0.0.1:@", "bridge @", "bridge nfs --listen @",
    "ether --listen 127.0.0.1:@ --peers x"])
def test_the_command_and_the_tools_escape(installation, host, words):
    shutil.copy("/bin/true", host.home / NAME)
    assert_shown(
        host.run([installation.weft, *(word.replace("@", NAME) for word in words.split())]).text)


@pytest.mark.parametrize("variable", ["WEFT_WIRE", "WEFT_CAPTURE", "WEFT_SUPPRESSIONS"])
def test_the_library_escapes(installation, host, variable):
    command = ["env", "WEFT_CHECK=1", f"{variable}={NAME}/x", "ibv_devinfo"]
    assert_shown(host.run(installation.run(command)).err)


def test_a_sweep_escapes_the_output_that_it_repeats(installation, host):
    result = host.run([installation.weft, "sweep", "sh", "-c", r"printf 'a\033\tb\n'; false"])
    assert result.err.startswith("a\\x1b\tb\n")


def test_only_controls_and_what_is_not_utf8_are_escaped(installation, host):
    kept = " ~\\\xa0é߿ࠀ日\ud7ff\ue000\U00010000🧵\U0010ffff"
    controls = [b"\x01", b"\x1f", b"\x7f", b"\xc2\x80", b"\xc2\x9f"]
    overlong = [b"\xc0\x9b", b"\xe0\x9f\xbf", b"\xf0\x8f\xbf\xbf"]
    no_characters = [b"\xed\xa0\x80", b"\xed\xbf\xbf", b"\xf4\x90\x80\x80", b"\xf8\x90\x80\x80"]
    cut_short = [b"\x9b", b"\xff", b"\xc3", b"\xe6\x97", b"\xf0\x9f\xa7"]
    bad = controls + overlong + no_characters + cut_short
    result = host.run([installation.weft, os.fsdecode(kept.encode().join([b"", *bad]))])
    shown = kept.join(["", *("".join(f"\\x{byte:02x}" for byte in each) for each in bad)])
    assert result.err == f"weft: there is no subcommand '{shown}'; see weft --help\n"


@pytest.mark.parametrize("shell", ["sh", "bash", "zsh"])
def test_exports_are_text_and_keep_their_bytes(installation, host, shell):
    value = f"{NAME}%s'\\\n"
    exports = host.run([installation.weft, "env"], {"WEFT_CAPTURE": value}).out
    assert exports.replace("\n", "").isprintable()
    assert host.run([shell, "-c", f"{exports}printenv WEFT_CAPTURE"]).out == f"{value}\n"
