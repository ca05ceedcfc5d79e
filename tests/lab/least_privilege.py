"""What holds of a member on either cloud."""

import json
from urllib.parse import urlsplit

_CONNECT = """
import socket, sys
socket.getaddrinfo(sys.argv[1], None)
try:
    socket.create_connection((sys.argv[2], int(sys.argv[3])), 60).close()
    print("connected")
except PermissionError:
    print("refused")
"""


def assert_fenced(machine, service):
    """As on GCP, the lab's metadata service has the address of its name server."""
    at = urlsplit(service)
    assert at.hostname in machine.path("/etc/resolv.conf").read_text()
    peer = machine.run("etcdctl", "member", "list", "-w", "json").stdout
    name = urlsplit(json.loads(peer)["members"][0]["peerURLs"][0]).hostname
    pid = machine.run("systemctl", "show", "--value", "--property=MainPID", "etcd").stdout
    uid = machine.run("stat", "-c", "%u", f"/proc/{int(pid)}").stdout.strip()
    probe = ("python3", "-c", _CONNECT, name, at.hostname, at.port)
    assert machine.run(*probe).stdout == "connected\n"
    assert machine.run("setpriv", f"--reuid={uid}", *probe).stdout == "refused\n"


def assert_cannot_order(machine, environment):
    variables = (f"{name}={value}" for name, value in environment.items())
    tried = machine.run("env", *variables, "etcd-bootstrap", "order", "pause", check=False)
    assert tried.returncode == 1 and "pulumi-etcd --store" in tried.stderr, tried


def assert_all_back(before, after):
    """Given two outputs of `backups --json`. Those that the agents had pruned come back too."""
    had, has = ({(b["key"], b["size"]) for b in json.loads(o)["backups"]} for o in (before, after))
    assert had and had <= has
    reached, reaches = (json.loads(o)["ranges"][-1]["last_revision"] for o in (before, after))
    assert reaches >= reached


def cut_power(machines):
    """Of all at one instant."""
    for machine in machines:
        machine.freeze()
    for machine in machines:
        machine.power_off()


def assert_replayed(statuses, writer):
    """The writer wrote until the power was cut. `-rP` shows the figure."""
    assert all(".replayed." in status.restored.source for status in statuses)
    print(f"The loss of every disk cost {writer.lost_seconds():.2f} s of writes.")
