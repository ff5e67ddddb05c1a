"""Options, variables, help, and the documents generated from the same tables."""

import re

import pytest

from harness.host import succeeded

BAD_USAGE = 2


@pytest.fixture
def cli(installation, host):
    return lambda *words, **env: host.run([installation.weft, *words], env)


def test_version(cli):
    assert re.fullmatch(r"weft \d+\.\d+\.\d+\n", succeeded(cli("--version")).out)


def test_help_lists_the_subcommands(cli):
    assert {"run", "env", "doctor"} <= set(succeeded(cli("--help")).out.split())
    bare = cli()
    assert bare.status == BAD_USAGE and "Usage: weft" in bare.err


def test_help_gives_each_settings_variable_and_default(cli):
    words = " ".join(succeeded(cli("run", "--help")).out.split())
    assert re.search(r"--link ethernet\|infiniband .*\(default: ethernet\) \[WEFT_LINK\]", words)


@pytest.mark.parametrize("words, named", [
    (["walk"], "walk"),
    (["--frobnicate"], "--frobnicate"),
    (["run", "--frobnicate", "--", "true"], "--frobnicate"),
    (["run", "--link", "token-ring", "--", "true"], "--link is 'token-ring'"),
    (["run", "--fabric", "a/b", "true"], "--fabric is 'a/b'"),
    (["run", "--fabric", "", "true"], "--fabric"),
    (["run", "--part-id=65536", "true"], "--part-id is '65536'"),
    (["run", "--link", "--", "true"], "--link"),
    (["run", "--"], "needs a command"),
    (["env", "--require-traffic"], "--require-traffic"),
    (["env", "extra"], "extra"),
    (["doctor", "ls", "cat"], "cat")])
def test_a_bad_command_line_is_refused_by_name(cli, words, named):
    result = cli(*words)
    assert (result.status, result.out) == (BAD_USAGE, "")
    assert result.err.startswith("weft: ") and named in result.err


@pytest.mark.parametrize("name, value, message", [
    ("WEFT_LINK", "token-ring", "WEFT_LINK is 'token-ring'"),
    ("WEFT_QUIET", "yes", "WEFT_QUIET is 'yes'"),
    ("WEFT_FABRICS", "a", "WEFT_FABRICS is not a setting; did you mean WEFT_FABRIC?"),
    ("WEFT_LNIK", "ethernet", "did you mean WEFT_LINK?"),
    ("WEFT_ringsonly", "1", "did you mean WEFT_RINGS_ONLY?")])
def test_a_bad_variable_is_refused_by_name(cli, name, value, message):
    result = cli("run", "echo", "ran", **{name: value})
    assert (result.status, result.out) == (BAD_USAGE, "")
    assert message in result.err


@pytest.mark.parametrize("name", ["WEFT_CHECKOUT", "WEFT_LIB"])
def test_a_variable_unlike_any_of_ours_gets_one_warning(cli, name):
    result = succeeded(cli("run", "echo", "ran", **{name: "x"}))
    assert result.out == "ran\n"
    assert result.err == f"weft: {name} is not a setting and has no effect\n"


def test_an_option_beats_its_variable(cli):
    result = cli("run", "--fabric=first", "--fabric", "last", "--rings-only", "--quiet=0",
                 "printenv", "WEFT_FABRIC", "WEFT_RINGS_ONLY", "WEFT_QUIET", "WEFT_LINK",
                 WEFT_FABRIC="not/valid", WEFT_QUIET="1", WEFT_LINK="infiniband")
    assert result.out.split() == ["last", "1", "0", "infiniband"]


def test_env_survives_eval_whatever_the_values_hold(installation, host):
    awkward = "/a b/'c'/$(touch d)/\"e\"\n\\"
    script = 'eval "$("$0" env --fabric mine)"; printenv WEFT_FABRIC LD_LIBRARY_PATH; ls'
    result = host.run(["sh", "-c", script, installation.weft], {"LD_LIBRARY_PATH": awkward})
    assert result.out == f"mine\n{installation.libraries}:{awkward}\n"


def test_env_gives_the_device_to_a_shell(installation, host):
    script = 'eval "$("$0" env)"; ibv_devices'
    assert "weft0" in host.run(["sh", "-c", script, installation.weft]).out


def test_the_man_page_covers_every_option(cli, installation, host):
    page = succeeded(host.run(["man", "--warnings", "-l",
                               installation.prefix / "share/man/man1/weft.1"], {"MANWIDTH": "999"}))
    assert page.err == ""
    for name in re.findall(r"--[a-z-]+|WEFT_\w+", cli("run", "--help").out):
        assert name in page.out


@pytest.mark.parametrize("line, offered", [
    ("weft do", "doctor"),
    ("weft run --req", "--require-traffic"),
    ("weft env --req", ""),
    ("weft run --link ", "ethernet infiniband"),
    ("weft run --link = in", "infiniband"),
    ("weft run --fabric mine --ri", "--rings-only"),
    ("weft run --quiet -- ibv_devin", "ibv_devinfo"),
    ("weft run ls --ri", "")])
def test_bash_completion(installation, host, line, offered):
    script = ('source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _weft;'
              ' printf "%s\\n" "${COMPREPLY[@]}"')
    completion = installation.prefix / "share/bash-completion/completions/weft"
    result = succeeded(host.run(["bash", "-c", script, completion, *line.split(" ")]))
    assert set(result.out.split()) == set(offered.split())


@pytest.mark.parametrize("typed, completed", [
    ("weft do", "weft doctor"),
    ("weft run --req", "weft run --require-traffic"),
    ("weft run --link=in", "weft run --link=infiniband"),
    ("weft run --quiet -- ibv_devin", "weft run --quiet -- ibv_devinfo")])
def test_zsh_completion(installation, host, typed, completed):
    (host.home / ".zshrc").write_text(
        f"fpath=({installation.prefix}/share/zsh/vendor-completions $fpath)\n"
        "autoload compinit; compinit -u -D; PS1=READY\n"
        "weft() { echo weft $* >completed; exit }\n")
    (host.home / ".zshrc").chmod(0o644)
    script = ('zmodload zsh/zpty; zpty shell zsh -i; zpty -r shell text "*READY*";'
              ' zpty -w shell "$0"; zpty -r shell >/dev/null; cat completed')
    assert host.run(["zsh", "-fc", script, typed + "\t"], {"TERM": "vt100"}).out == completed + "\n"
