"""What a VM finds in its `extraConfig` at first boot. None of it is secret."""

from __future__ import annotations

import ipaddress
import json
from collections.abc import Mapping
from typing import Any

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import Boot
from etcd_bootstrap.platforms.vsphere import discovery, guestinfo
from pulumi_etcd.userdata.bundle import Bundle
from pulumi_etcd.userdata.carriers import UserData
from pulumi_etcd.vsphere.vcenter import MACHINE

_PIECE_LENGTH = 60_000
"""Characters of the packed agent in each guestinfo value."""


def machine_digest(fixed: Mapping[str, Any]) -> str:
    """Return the digest whose change replaces a VM. The agent and its units are not part of it."""
    return documents.fingerprint(json.dumps(fixed, sort_keys=True).encode())


def mac_address(interface: str) -> str:
    """Return the MAC address for a static IP address, such as `10.0.0.11/24`.

    It is in the range that VMware leaves for manual use, and is unique within any network up to a
    /10. A fixed MAC address is needed because it is the only way to select an interface that works
    in every image.
    """
    low = int(ipaddress.ip_interface(interface).ip) % 2**22
    return "00:50:56:" + low.to_bytes(3, "big").hex(":")


def extra_config(fixed: Mapping[str, Any], user_data: UserData) -> dict[str, str]:
    digest = machine_digest(fixed)
    boot = Boot(fixed["cluster"], "vsphere", fixed["member"], fixed["store"], "", fixed["options"])
    metadata: dict[str, Any] = {
        "instance-id": f"{boot.member}-{digest}",
        "local-hostname": boot.member,
    }
    if fixed["address"]:
        metadata["network"] = _network(fixed)
    return {
        MACHINE: digest,
        discovery.ENVIRONMENT: fixed["environment"],
        discovery.ROLE: fixed["role"],
        # Only root may write guestinfo. Otherwise any process in the guest could publish its own
        # certificate, and have the secrets encrypted to that.
        "guest_rpc.rpci.auth.cmd.info-set": "TRUE",
        "guestinfo.metadata": guestinfo.encode(json.dumps(metadata).encode()),
        "guestinfo.metadata.encoding": "base64",
        "guestinfo.userdata": user_data.render(boot),
        "guestinfo.userdata.encoding": "gzip+base64",
        **agent_guestinfo(user_data.agent),
    }


def agent_guestinfo(agent: Bundle) -> dict[str, str]:
    """Return the guestinfo entries that carry the agent: `agent.packed`, in numbered pieces."""
    return {
        f"guestinfo.pulumi-etcd.agent.{number}": agent.packed[start : start + _PIECE_LENGTH]
        for number, start in enumerate(range(0, len(agent.packed), _PIECE_LENGTH))
    }


def _network(fixed: Mapping[str, Any]) -> dict[str, Any]:
    interface: dict[str, Any] = {
        "match": {"macaddress": mac_address(fixed["address"])},
        "set-name": "eth0",
        "addresses": [fixed["address"]],
    }
    if fixed["gateway"]:
        interface["routes"] = [{"to": "0.0.0.0/0", "via": fixed["gateway"]}]
    if fixed["dns_servers"]:
        interface["nameservers"] = {"addresses": list(fixed["dns_servers"])}
    return {"version": 2, "ethernets": {"eth0": interface}}
