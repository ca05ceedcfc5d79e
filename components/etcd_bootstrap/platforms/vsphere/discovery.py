"""Finding VMs by the tags in their `extraConfig`."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from etcd_bootstrap.formats.machine import Machine, Phase
from etcd_bootstrap.platforms.vsphere.soap import Session

ENVIRONMENT = "tags_environment"
ROLE = "tags_role"

_ID = "config.instanceUuid"
_PATHS = (
    "name",
    _ID,
    "config.template",
    "config.extraConfig",
    "runtime.powerState",
    "guest.ipAddress",
)


def tagged(session: Session, environment: str, role: str, folder: str = "") -> list[Machine]:
    """Return the VMs whose two tags have exactly these values, sorted by name.

    A VM's host is the address that its guest reports.
    """
    found = []
    for vm in session.virtual_machines(folder, _PATHS):
        options = vm.get("config.extraConfig", Element(""))
        tags = {option.findtext("key"): option.findtext("value") for option in options}
        wanted = (tags.get(ENVIRONMENT), tags.get(ROLE)) == (environment, role)
        if wanted and _text(vm, "config.template") != "true":
            found.append(_machine(vm))
    return sorted(found, key=lambda machine: (machine.name, machine.id))


def identities(session: Session, folder: str) -> list[str]:
    """Return the ID of every VM in the folder, tagged or not.

    It is "" if vCenter cannot read it.
    """
    return [_text(vm, _ID) for vm in session.virtual_machines(folder, ("name", _ID))]


def _machine(vm: dict[str, Element]) -> Machine:
    address = _text(vm, "guest.ipAddress")
    if address.lower().startswith(("169.254.", "fe80:")):
        # A guest reports its link-local address while it waits for DHCP.
        address = ""
    if _text(vm, "runtime.powerState") != "poweredOn":
        phase = Phase.STOPPED
    else:
        phase = Phase.RUNNING if address else Phase.STARTING
    vm_id = _text(vm, _ID)
    return Machine(_text(vm, "name"), address, vm_id, vm_id, address, phase=phase)


def _text(vm: dict[str, Element], path: str) -> str:
    return (vm[path].text or "") if path in vm else ""
