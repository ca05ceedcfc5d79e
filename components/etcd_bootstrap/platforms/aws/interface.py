"""A member's own network interface: taking it, and routing the member's traffic through it.

etcd checks a peer's source address against its certificate, and a VPC drops a packet that
leaves by an interface that does not have its source address. So replies from this address, and
every connection to a peer, use a routing table of their own.
"""

from __future__ import annotations

import functools
import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.host import files, programs
from etcd_bootstrap.net.aws import Rejected, Session
from etcd_bootstrap.platforms.aws import options
from etcd_bootstrap.platforms.aws.instances import STUCK
from etcd_bootstrap.platforms.aws.metadata import Metadata

LINKS = Path("/sys/class/net")
SYSTEMD = Path("/run/systemd")
_MACS = "network/interfaces/macs"
_TCP = "6"
"""TCP's protocol number. Minimal images have no /etc/protocols in which to look up the name."""
_DEFAULT_MTU = 1500
_TABLE = "2380"
"""The number of the routing table, and also the priority of its rules.

That puts them ahead of the rules that Amazon Linux and cloud-init add.
"""
_run = functools.partial(programs.system, timeout=30)


@dataclass(frozen=True)
class Link:
    name: str
    mac: str
    address: ipaddress.IPv4Interface
    mtu: int
    """Copied from the first interface, whose MTU DHCP has set.

    This interface gets no DHCP lease.
    """

    @property
    def gateway(self) -> str:
        return str(self.address.network[1])


def find_mac(metadata: Metadata, interface: str) -> str | None:
    """Return the interface's MAC address, or None if it is not attached to this instance."""
    macs = (line.rstrip("/") for line in metadata.get(f"{_MACS}/").split())
    own = (mac for mac in macs if metadata.find(f"{_MACS}/{mac}/interface-id") == interface)
    return next(own, None)


def find_link(metadata: Metadata, interface: str) -> Link | None:
    """Return the interface, or None until the metadata and the kernel both show it here."""
    mac = find_mac(metadata, interface)
    name = mac and _link_name(mac.lower())
    if not (mac and name):
        return None
    addresses = metadata.find(f"{_MACS}/{mac}/local-ipv4s")
    subnet = metadata.find(f"{_MACS}/{mac}/subnet-ipv4-cidr-block")
    if not (addresses and subnet):
        return None
    address = f"{addresses.split()[0]}/{subnet.rpartition('/')[2]}"
    return Link(name, mac, ipaddress.IPv4Interface(address), _mtu(metadata))


def _mtu(metadata: Metadata) -> int:
    first = _link_name((metadata.find("mac") or "").lower())
    return int((LINKS / first / "mtu").read_text()) if first else _DEFAULT_MTU


def attach(session: Session, interface: str, instance: str) -> None:
    parameters = {
        "NetworkInterfaceId": interface,
        "InstanceId": instance,
        "DeviceIndex": str(options.INTERFACE_INDEX),
    }
    try:
        session.query("ec2:AttachNetworkInterface", parameters)
    except Rejected as error:
        if error.code == "InvalidNetworkInterface.InUse":
            held = f"this member's interface {interface} is still in use{STUCK}"
            raise PlatformError(held) from None
        if error.code == "InvalidNetworkInterfaceID.NotFound":
            raise PlatformError(
                f"this member's interface {interface} no longer exists: "
                "run `pulumi up --refresh` to declare a new one"
            ) from None
        raise


def route(link: Link, ports: Sequence[int]) -> None:
    """Bring the link up, and route traffic from its address and to the peers' `ports` through it.

    Repeating this changes nothing.
    """
    source, device = str(link.address.ip), ("dev", link.name)
    _run("ip", "link", "set", *device, "mtu", str(link.mtu), "up")
    _run("ip", "address", "replace", str(link.address), *device, "noprefixroute")
    for path in ([str(link.address.network)], ["default", "via", link.gateway, "onlink"]):
        _run("ip", "route", "replace", *path, *device, "src", source, "table", _TABLE)
    for match in (["from", source], *(["ipproto", _TCP, "dport", str(port)] for port in ports)):
        try:
            _run("ip", "rule", "add", "priority", _TABLE, *match, "table", _TABLE)
        except PlatformError as error:
            if "File exists" not in str(error):
                raise
    # This comes last: networkd marks the link as failed if its address is set while networkd is
    # replacing it.
    _tell_networkd(link, ports)


def _tell_networkd(link: Link, ports: Sequence[int]) -> None:
    """Give systemd-networkd, if it runs, the same routes and rules. It removes any others.

    networkd uses the first file that matches a link, so this file overrides the image's own.
    """
    if not (SYSTEMD / "netif/state").exists():
        return
    source = link.address.ip
    table = f"PreferredSource={source}\nTable={_TABLE}"
    matches = (f"From={source}", *(f"IPProtocol=tcp\nDestinationPort={port}" for port in ports))
    sections = (
        f"[Match]\nMACAddress={link.mac}",
        f"[Link]\nMTUBytes={link.mtu}\nRequiredForOnline=no",
        "[Network]\nDHCP=no\nIPv6AcceptRA=no",
        f"[Address]\nAddress={link.address}\nAddPrefixRoute=no",
        f"[Route]\nDestination={link.address.network}\nScope=link\n{table}",
        f"[Route]\nGateway={link.gateway}\nGatewayOnLink=yes\n{table}",
        *(f"[RoutingPolicyRule]\n{match}\nPriority={_TABLE}\nTable={_TABLE}" for match in matches),
    )
    content = "\n\n".join(sections).encode() + b"\n"
    path = SYSTEMD / "network/05-pulumi-etcd.network"
    try:
        if path.exists() and path.read_bytes() == content:
            return
        path.parent.mkdir(exist_ok=True)
        path.parent.chmod(0o755)
        files.write(path, content, 0o644)
    except OSError as error:
        raise PlatformError(f"cannot write {path}: {error.strerror}") from None
    try:
        _run("networkctl", "reload")
    except PlatformError:
        path.unlink()
        raise


def _link_name(mac: str) -> str | None:
    for link in LINKS.iterdir():
        try:
            if (link / "address").read_text().strip() == mac:
                return link.name
        except OSError:
            continue  # udev renames a new link while we look.
    return None
