"""weft ping and the C++ API's examples. In the guest they run on the system's libibverbs."""

import pytest

from harness.examples import built_examples
from harness.host import CmListener, succeeded

DRIVERS = ["rxe", "siw"]
PING_PORT = 7174
EXAMPLE_PORT = 7471
# If the client closes before siw's call to write the last answer returns: siw_qp_sq_proc_tx.
SIW_FAILS_AN_ANSWER_THAT_CAME = "send: local QP operation error\n"


@pytest.fixture(scope="session", autouse=True)
def examples(installation):
    return built_examples(installation)


@pytest.fixture
def ping(installation, ours):
    return lambda side, *arguments: [
        installation.weft, "ping", *arguments, *([] if side is ours else ["--hardware"])]


def test_ping_asks_stock_rping(ours, linux, ping):
    server = linux.serve(["rping", "-s", "-a", linux.address, "-S", 20_000, "-v"],
                         CmListener(PING_PORT))
    asked = ours.start(ping(ours, linux.address, "--size", 20_000, "--count", 10, "--interval", 0,
                            "--timeout", 60_000))
    assert "10 sent, 10 received, 0 corrupt" in succeeded(asked.finish()).out
    assert server.finish().out.count("ping data: rdma-ping-") == 10


def test_ping_answers_stock_rping(ours, linux, ping):
    server = ours.serve(ping(ours, "--listen", ours.address, "--count", 1), CmListener(PING_PORT))
    asked = linux.start(["rping", "-c", "-a", ours.address, "-S", 20_000, "-C", 10, "-v", "-V"])
    assert succeeded(asked.finish()).out.count("ping data: rdma-ping-") == 10
    assert "served" in succeeded(server.finish()).out


@pytest.mark.parametrize("mode", ["echo", "write", "read", "bandwidth"])
def test_ping_with_itself(sides, ping, mode):
    address = sides.server.address
    _, client = sides.pair(
        ping(sides.server, "--listen", address, "--count", 1),
        ping(sides.client, address, "--mode", mode, "--size", 5000, "--count", 5, "--interval", 0,
             "--timeout", 60_000),
        CmListener(PING_PORT))
    assert "5 sent, 5 received, 0 corrupt" in client.out


@pytest.fixture(params=["weft-serves", "linux-serves", "linux-alone"])
def run_example(request, driver, ours, linux):
    """Gives what the server and the client printed. ADDRESS stands for the server's."""
    serving = ours if request.param == "weft-serves" else linux
    asking = ours if request.param == "linux-serves" else linux

    def run(*commands):
        server, client = ([serving.address if word == "ADDRESS" else word for word in command]
                          for command in commands)
        started = serving.serve(server, CmListener(EXAMPLE_PORT))
        asked = succeeded(asking.start(client).finish())
        served = started.finish()
        if serving is linux and driver == "siw" and served.text == SIW_FAILS_AN_ANSWER_THAT_CAME:
            return "", asked.text
        return succeeded(served).text, asked.text
    return run


def test_echo(run_example, examples):
    echo = [examples / "echo", "ADDRESS"]
    assert run_example(echo, [*echo, "hello"]) == ("", "hello\n")


def test_key_value(run_example, examples):
    _, found = run_example([examples / "key_value", "serve", "ADDRESS", "a=1", "b=2", "c=3"],
                           [examples / "key_value", "get", "ADDRESS", "c", "a", "z"])
    assert set(found.splitlines()) == {"a=1", "c=3", "z is not there"}


def test_file_transfer(run_example, examples, installation):
    original = installation.libraries / "libibverbs.so.1"
    script = """cd "$(mktemp -d)" || exit; "$0" receive "$1" copy; status=$?
        cmp copy "$2" && rm -r "$PWD" && exit $status"""
    assert run_example(["sh", "-c", script, examples / "file_transfer", "ADDRESS", original],
                       [examples / "file_transfer", "send", "ADDRESS", original]) == ("", "")
