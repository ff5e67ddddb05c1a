"""The examples and the guide's code, built against an installed tree."""

import random
import re
import subprocess
from pathlib import Path

import pytest

from harness.examples import built_examples
from harness.host import CmListener, TcpListener, succeeded

ROOT = Path(__file__).parents[2]
PORT = 7471


@pytest.fixture
def examples(installation):
    return built_examples(installation)


@pytest.fixture(params=["auto", "roce", "iwarp"])
def checked_pair(request, weft):
    listener = TcpListener(PORT) if request.param == "iwarp" else CmListener(PORT)
    return lambda server, client: weft.pair(
        server, client, listener, options=["--check", "--wire", request.param], traffic=False)


def test_echo(checked_pair, examples, host):
    _, client = checked_pair([examples / "echo", host.ipv4], [examples / "echo", host.ipv4, "hi"])
    assert client.out == "hi\n"
    assert len((ROOT / "examples/echo.cpp").read_text().splitlines()) < 40


def test_key_value(checked_pair, examples, host):
    pairs = [f"key{number}={number * number}" for number in range(50)]
    _, client = checked_pair(
        [examples / "key_value", "serve", host.ipv4, *pairs],
        [examples / "key_value", "get", host.ipv4, *(f"key{number}" for number in range(51))])
    assert set(client.out.splitlines()) == {*pairs, "key50 is not there"}


@pytest.mark.parametrize("size", [0, 5_000_001])
def test_file_transfer(checked_pair, examples, host, size):
    data = random.Random(size).randbytes(size)
    (host.home / "from").write_bytes(data)
    checked_pair([examples / "file_transfer", "receive", host.ipv4, "to"],
                 [examples / "file_transfer", "send", host.ipv4, "from"])
    assert (host.home / "to").read_bytes() == data


@pytest.mark.parametrize("nth, status, words", [
    (1, 1, "send: local QP operation error"), (2, 0, "")], ids=["the-answer", "close's-own-write"])
def test_a_file_that_came_whole_stays(installation, examples, host, nth, status, words):
    """The fault is what Linux's siw makes of a peer that closes while it is writing."""
    (host.home / "from").write_bytes(b"")
    program = examples / "file_transfer"
    server = host.serve(installation.run(
        [program, "receive", host.ipv4, "to"],
        "--fault", f"completion:status=IBV_WC_LOC_QP_OP_ERR,nth={nth}"), CmListener(PORT))
    sent = host.run(installation.run([program, "send", host.ipv4, "from"]))
    served = server.finish()
    assert (sent.status, served.status) == (status, status)
    assert words in served.err and "IBV_WC_LOC_QP_OP_ERR" in served.err
    assert (host.home / "to").exists()


@pytest.mark.parametrize("name, server, client", [
    ("echo", "$1", "$1 hi"),
    ("key_value", "serve $1 a=1", "get $1 a"),
    ("file_transfer", "receive $1 to", "send $1 /etc/passwd")], ids=lambda value: value.split()[0])
def test_every_error_path_is_clean(installation, examples, host, name, server, client):
    # A second client ends a server that the first never reached.
    script = f"""rm -f to; "$0" {server} & server=$!
        until grep -q /listen/ /proc/net/unix; do kill -0 $server || exit; sleep 0.005; done
        "$0" {client} || {{ grep -q /listen/ /proc/net/unix && "$0" {client}; }}; wait $server"""
    result = succeeded(host.run([installation.weft, "sweep", "--timeout", "60s", "--",
                                 "bash", "-c", script, examples / name, host.ipv4], timeout=600))
    paths, clean = re.search(r"(\d+) error paths: (\d+) clean, 0 bad", result.out).groups()
    assert paths == clean and int(paths) > 20


def test_the_sdp_and_rds_classes_are_installed(installation, host, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.21)
        project(user CXX)
        find_package(weft REQUIRED)
        add_executable(user user.cpp)
        target_link_libraries(user weft::sdp weft::rds)""")
    (tmp_path / "user.cpp").write_text("""
        #include <weft/rds/rds.hpp>
        #include <weft/sdp/stream.hpp>
        int main() {
          const auto here = *weft::Address::parse("10.77.0.1:1");
          auto refused = weft::sdp::Stream::connect(here);
          std::byte byte{};
          if (!refused || refused->read({&byte, 1})) return 1;
          return weft::rds::Host::open(here) ? 0 : 2;
        }""")
    for arguments in (["-B", tmp_path, f"-DCMAKE_PREFIX_PATH={installation.prefix}", tmp_path],
                      ["--build", tmp_path]):
        subprocess.run(["cmake", *arguments], check=True)
    (host.home / "user").write_bytes((tmp_path / "user").read_bytes())
    (host.home / "user").chmod(0o755)
    succeeded(host.run(installation.run(["./user"])))


def test_the_guides_code_builds_with_pkg_config_and_runs(installation, examples, host, weft):
    blocks = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)
    main = "int main(int, char** words) { return !greet(*weft::Address::parse(words[1])); }"
    flags = subprocess.check_output(
        ["pkg-config", "--cflags", "--libs", installation.prefix / "share/pkgconfig/weft.pc"],
        text=True).split()
    subprocess.run(["c++", "-std=c++20", "-Wall", "-Werror", "-xc++", "-", "-xnone", *flags,
                    "-o", host.home / "guide"], input="".join([*blocks, main]), text=True,
                   check=True, umask=0o022)
    _, client = weft.pair([examples / "echo", host.ipv4], ["./guide", f"{host.ipv4}:{PORT}"],
                          CmListener(PORT), options=["--check"])
    assert client.out == "hello\n"
