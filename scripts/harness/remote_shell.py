"""A stand-in for ssh between the hosts of a test."""

import os

from harness.host import Host
from harness.network import Network

# It leaves the command in the named host's FIFO, where a shell waits for it. That shell holds the
# status FIFO open, so this ends with it even after mpirun has put it in a session of its own.
SCRIPT = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
fifo=$(dirname "$0")/$1
shift
exec 3<"$fifo.status"
echo "$*" >"$fifo"
read -r status <&3 || status=255
exit "$status"
"""


def remote_shell(network: Network, origin: Host, *others: Host) -> str:
    """The path of a program that `origin` can run once for each of the others' addresses.

    As with ssh, the far command inherits no variable. Every host gets a name of its own.
    """
    for number, place in enumerate((origin, *others)):
        network.configure(place, f"hostname node{number}")
    for place in others:
        fifo = origin.home / place.ipv4
        for path in (str(fifo), f"{fifo}.status"):
            os.mkfifo(path)
            os.chmod(path, 0o666)
        place.start(["sh", "-c", 'exec 3<>"$0.status"; sh "$0" 3>&-; echo $? >&3', fifo])
    program = origin.home / "remote-shell"
    program.write_text(SCRIPT)
    program.chmod(0o755)
    return str(program)
