"""Programs that know only TCP, under the librspreload of the newest rdma-core."""

import random

import pytest

from harness.host import CmListener, TcpListener

PORT = 6379


@pytest.fixture
def preloaded(weft, current):
    """The preload goes to the program alone, since `weft run` has sockets of its own."""
    library = current / "lib/rsocket/librspreload.so"

    def command(words):
        return weft.command(["sh", "-c", f'LD_PRELOAD={library}:$LD_PRELOAD exec "$@"', "sh",
                             *words])
    return command


@pytest.mark.parametrize("name", ["valkey", "redis"])
def test_key_value_store(weft, host, other, current, redis, preloaded, name):
    folder = (current if name == "valkey" else redis) / "bin"
    server = host.serve(preloaded([folder / f"{name}-server", "--bind", host.ipv4, "--save", "",
                                   "--protected-mode", "no"]), CmListener(PORT))
    server.await_output("Ready to accept connections")
    assert not TcpListener(PORT).exists(host.tables)

    def run(tool, *words):
        command = [folder / f"{name}-{tool}", "-h", host.ipv4, *words]
        return weft.clean(other.run(preloaded(command))).out

    value = random.Random(1).randbytes(50_000).hex()
    assert run("cli", "set", "key", value) == "OK\n"
    assert run("cli", "get", "key") == f"{value}\n"
    run("benchmark", "-c", 8, "-n", 4000, "-q", "incr", "counter")
    assert run("cli", "get", "counter") == "4000\n"
    run("cli", "shutdown", "nosave")
    weft.clean(server.finish())


def test_nginx(weft, host, other, preloaded):
    contents = random.Random(2).randbytes(5_000_000)
    (host.home / "file").write_bytes(contents)
    temporaries = "".join(f"{kind}_temp_path {host.home}/{kind};"
                          for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    # An rsocket does not cross fork, with rdma-core's library either.
    (host.home / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; {temporaries}
                server {{ listen {host.ipv4}:{PORT}; root {host.home}; }} }}""")
    for name in ("file", "nginx.conf"):
        (host.home / name).chmod(0o644)
    server = host.serve(preloaded(["nginx", "-e", "stderr", "-p", host.home, "-c", "nginx.conf"]),
                        CmListener(PORT))
    assert not TcpListener(PORT).exists(host.tables)
    fetch = ("import sys, urllib.request; "
             "open('got', 'wb').write(urllib.request.urlopen(sys.argv[1]).read())")
    for _ in range(3):
        weft.clean(other.run(preloaded(["python3", "-c", fetch,
                                        f"http://{host.ipv4}:{PORT}/file"])))
        assert (other.home / "got").read_bytes() == contents
    assert server.stop().err == ""


def test_python(weft, host, other, preloaded, client_script):
    def echo(role):
        return preloaded(["python3", client_script("echo.py"), role, host.ipv4, PORT])

    server = host.serve(echo("serve"), CmListener(PORT))
    assert weft.clean(other.run(echo("ask"))).out == "every echo is right\n"
    weft.clean(server.finish())
