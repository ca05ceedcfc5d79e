"""An AWS member's second interface, on an image whose network systemd-networkd runs."""

import pytest

from pulumi_etcd.userdata import bundle
from tests.support.waiting import wait_for

ROUTE = """
import ipaddress, sys
sys.path.insert(0, "/opt/agent.pyz")
from etcd_bootstrap.platforms.aws.interface import Link, route
route(Link("eth1", sys.argv[1], ipaddress.IPv4Interface("10.0.0.6/24"), 1400), (2380, 2382))
"""
IMAGES_OWN = (
    "[Match]\nName=eth1\n[Link]\nMTUBytes=1300\n[Network]\nAddress=10.0.0.6/24\nGateway=10.0.0.1\n"
)


@pytest.mark.long
def test_peers_see_the_members_address_whatever_networkd_does(lab):
    machine = lab.machine("member", "10.0.0.5")
    machine.write("/opt/agent.pyz", bundle.agent().data)
    machine.write("/etc/systemd/network/70-eth1.network", IMAGES_OWN)
    machine.boot()
    mac = machine.add_interface("10.0.0.6").mac
    wait_for(
        lambda: (
            machine.run("systemctl", "is-active", "dbus.socket", check=False).stdout == "active\n"
        )
    )
    machine.run("systemctl", "start", "systemd-networkd")
    wait_for(lambda: "70-eth1.network" in machine.run("networkctl", "status", "eth1").stdout)

    def path(*packet):
        words = machine.run("ip", "route", "get", *packet).stdout.split()
        return [words[words.index(key) + 1] for key in ("dev", "src") if key in words]

    def routed():
        status = machine.run("networkctl", "status", "eth1").stdout
        to_peers = [
            path(peer, "ipproto", "6", "dport", port)
            for peer in ("10.0.0.9", "10.0.1.9")
            for port in ("2380", "2382")
        ]
        ours = "05-pulumi-etcd.network" in status and "(configured)" in status
        return ours and to_peers == [["eth1", "10.0.0.6"]] * 4

    def configure():
        return machine.run("python3", "-c", ROUTE, mac, check=False).returncode == 0

    for then in (
        configure,
        configure,
        lambda: machine.run("systemctl", "restart", "systemd-networkd"),
    ):
        wait_for(then)
        wait_for(routed, 60, lambda: machine.run("networkctl", "status", "eth1").stdout)
        assert machine.run("cat", "/sys/class/net/eth1/mtu").stdout == "1400\n"
        assert path("10.0.1.9", "from", "10.0.0.6") == ["eth1"]
        assert path("10.0.1.9", "ipproto", "6", "dport", "443") == ["eth0", "10.0.0.5"]
