"""QEMU's live migration over RDMA."""

import json
import random

import pytest

from harness.host import CmListener

PORT = 4444
START, LENGTH = 16 << 20, 24 << 20


class Machine:
    """A guest that never runs, driven through QMP."""

    def __init__(self, weft, place, *options):
        self.process = place.start(weft.command([
            "qemu-system-x86_64", "-accel", "tcg", "-m", 64, "-nodefaults", "-display", "none",
            "-S", "-qmp", "stdio", *options]), interactive=True)
        self.process.await_output("\n")
        self.order("qmp_capabilities")

    def order(self, name, **arguments):
        answers = self.process.so_far().out.count('{"return"')
        self.process.ask(json.dumps({"execute": name, "arguments": arguments}))
        self.process.await_condition(
            lambda: self.process.so_far().out.count('{"return"') > answers, f"the end of {name}")


@pytest.mark.parametrize("pin_all", [False, True], ids=["on-demand", "pinned"])
def test_migration(weft, host, other, pin_all):
    contents = random.Random(3).randbytes(LENGTH)
    (other.home / "memory").write_bytes(contents)
    (other.home / "memory").chmod(0o644)
    uri = f"rdma:{host.ipv4}:{PORT}"
    source = Machine(weft, other, "-device", f"loader,file=memory,addr={START},force-raw=on")
    target = Machine(weft, host, "-incoming", "defer")
    for machine in (source, target):
        machine.order("migrate-set-capabilities", capabilities=[
            {"capability": "events", "state": True},
            {"capability": "rdma-pin-all", "state": pin_all}])
    target.order("migrate-incoming", uri=uri)
    assert CmListener(PORT).exists(host.tables)
    source.order("migrate", uri=uri)
    for machine in (source, target):
        machine.process.await_output('"status": "completed"')
    target.order("pmemsave", val=START, size=LENGTH, filename="arrived")
    assert (host.home / "arrived").read_bytes() == contents
    for machine in (source, target):
        machine.order("quit")
        weft.clean(machine.process.finish())
