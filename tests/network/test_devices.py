"""Which devices a host with two interfaces has, and what their ports and faults do."""

import ipaddress
import re

import pytest

from harness.host import CmListener, TcpListener, succeeded

BAD_USAGE = 2


@pytest.fixture
def lab_shape():
    return [2, "--nics", 2]


@pytest.fixture
def output(weft):
    return lambda command, *options: weft.run(command, options=options, traffic=False).out


@pytest.fixture
def links(output):
    """The name, the state and the interface of each device, as iproute2 gives them."""
    return lambda *options: [" ".join(found) for found in re.findall(
        r"link (\S+)/1 state (\S+) .* netdev (\S+)", output(["rdma", "link"], *options))]


def gids(listing):
    addresses = map(ipaddress.ip_address, re.findall(r"GID\[ *\d+\]:\s+([^,]+),", listing))
    return [str(address.ipv4_mapped or address) for address in addresses]


@pytest.mark.parametrize("options, expected", [
    ([], ["weft0 ACTIVE nic0"]),
    (["--devices", "each"], ["weft0 ACTIVE nic0", "weft1 ACTIVE nic1"]),
    (["--devices", "2", "--device-names", "mlx5_%d"], ["mlx5_0 ACTIVE nic0", "mlx5_1 ACTIVE nic0"]),
    (["--devices", " nic1, nic1,\tlo\r\n", "--device-names", "a, b ,c,"],
     ["a ACTIVE nic1", "b ACTIVE nic1", "c ACTIVE lo"]),
    (["--device-names", "left,right"], ["left ACTIVE nic0", "right ACTIVE nic0"])])
def test_the_options_choose_the_devices(links, output, options, expected):
    assert links(*options) == expected
    listed = [line.split() for line in output(["ibv_devices"], *options).splitlines()[2:]]
    assert [name for name, _ in listed] == [each.split()[0] for each in expected]
    assert len({guid for _, guid in listed}) == len(expected)


@pytest.mark.parametrize("options, message", [
    (["--devices", "0"], "from 1 to 16"), (["--devices", "17"], "from 1 to 16"),
    (["--device-names", "a,a"], "different names"), (["--device-names", "../a"], "letters"),
    (["--devices", "3", "--device-names", "a,b"], "names only 2")])
def test_a_mistake_is_named(installation, host, options, message):
    result = host.run(installation.run(["true"], *options))
    assert result.status == BAD_USAGE and message in result.err


def test_an_interface_that_is_not_there_is_named(installation, host):
    result = host.run(installation.run(["ibv_devices"], "--devices", "eth9"))
    assert result.status != 0 and "'eth9', and the host has nic0, nic1, lo" in result.err


def test_the_gids_and_the_mtu_are_those_of_the_interface(output, network, host):
    network.configure(host, "ip link set nic1 mtu 1500")
    usual = output(["ibv_devinfo", "-v"])
    second = output(["ibv_devinfo", "-v", "-d", "weft1"], "--devices", "each")
    assert gids(usual) == ["10.77.0.1"] * 4 + ["fd77::1", "fe80::1:1"]
    assert gids(second) == ["10.77.1.1"] * 4 + ["fd77:1::1", "fe80::2:1"]
    assert [re.search(r"active_mtu:\s+(\d+)", each)[1] for each in (usual, second)] == [
        "4096", "1024"]


@pytest.mark.parametrize("address", ["10.77.1.1", "fd77:1::1"])
def test_the_usual_device_serves_rdma_cm_on_another_interface(weft, other, address):
    weft.pair(["rping", "-s", "-a", address, "-C", 3],
              ["rping", "-c", "-a", address, "-C", 3, "-V"],
              CmListener(7174), client_host=other)


def test_rdma_cm_refuses_an_address_without_a_device(installation, host, other):
    def rping(*words):
        return host.run(installation.run(["rping", *words], "--devices", "nic0")).err

    assert "No such device" in rping("-s", "-a", "10.77.1.1")
    assert "the route begins at 10.77.1.1, which no device has" in rping("-c", "-a", "10.77.1.2")


def test_the_usual_device_takes_the_best_interface(installation, links, network, host):
    network.configure(host, "ip link add docker0 up type bridge",
                      "ip link add guest master docker0 type veth peer name inside",
                      "ip address add 172.17.0.1/16 dev docker0")
    network.act("link", host.ipv4, "nic0", "down")
    assert links() == ["weft0 ACTIVE nic1"]
    network.act("link", host.ipv4, "nic1", "down")
    assert links() == ["weft0 DOWN nic0"]
    assert "nic0 has no carrier" in host.run(installation.run(["ibv_devinfo"])).err
    assert links("--wire", "local") == ["weft0 ACTIVE nic0"]
    network.configure(host, "ip link set nic0 down", "ip link set nic1 down")
    assert links() == ["weft0 ACTIVE lo"]


def test_an_open_device_stays_with_its_interface_until_that_has_no_address(weft, network, host):
    watcher = host.start(weft.command(["stdbuf", "-oL", "ibv_asyncwatch"], traffic=False))
    watcher.await_output("async event FD")
    network.act("link", host.ipv4, "nic0", "down")
    watcher.await_output("IBV_EVENT_PORT_ERR")
    network.configure(host, "ip address flush dev nic0")
    watcher.await_output("IBV_EVENT_PORT_ACTIVE")
    assert "IBV_EVENT_GID_CHANGE" in watcher.stop().out


@pytest.mark.parametrize("fault, symptom", [
    ("ibv_reg_mr:device=weft1", "Couldn't register MR"),
    ("ibv_post_recv:device=weft1", "Couldn't post receive"),
    ("completion:status=REM_OP_ERR,device=weft1", "remote operation error"),
    ("drop:device=weft1", "retry counter exceeded"),
    ("port-down:device=weft1", "retry counter exceeded"),
    ("device-removal:device=weft1", "Couldn't")])
def test_a_fault_hits_only_its_device(installation, host, other, fault, symptom):
    def ping_pong(device):
        words = ["ibv_rc_pingpong", "-d", device, "-g", 0, "-n", 5, "-e"]
        server = other.serve(installation.run(words, "--devices", "each"), TcpListener(18515))
        result = host.run(installation.run([*words, other.ipv4], "--devices", "each", "--fault",
                                           fault))
        server.stop()
        return result

    assert "5 iters in" in succeeded(ping_pong("weft0")).out
    assert symptom in ping_pong("weft1").err
