"""vCenter, for the few things that its Pulumi provider cannot do."""

from __future__ import annotations

import contextlib
import http.client
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import pyVmomi

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.platforms.vsphere import guestinfo
from etcd_bootstrap.platforms.vsphere.soap import Login
from pulumi_etcd.arguments import values

MACHINE = "pulumi_etcd_machine"
"""The key in `extraConfig` that holds the digest of the settings that only a new VM can take."""

# pyvmomi's stubs give its classes no constructors.
_sdk: Any = pyVmomi
vim, vmodl = _sdk.vim, _sdk.vmodl

_LONGEST_TASK = 3600.0


class Refused(PlatformError):
    """vCenter refuses the login. Trying again would only lock the account."""


@dataclass(frozen=True)
class Vm:
    name: str
    config: Any
    powered_on: bool
    handle: Any

    @property
    def extra_config(self) -> dict[str, str]:
        return {option.key: option.value for option in self.config.extraConfig}

    def read(self, key: str) -> bytes:
        return guestinfo.decode(self.extra_config.get(key, ""))

    def write(self, entries: Mapping[str, bytes]) -> None:
        """Set guestinfo entries. A running guest sees the new values at once."""
        changed = [
            vim.option.OptionValue(key=key, value=guestinfo.encode(value))
            for key, value in entries.items()
            if self.extra_config.get(key, "") != guestinfo.encode(value)
        ]
        if changed:
            wait_for_task(self.handle.ReconfigVM_Task(vim.vm.ConfigSpec(extraConfig=changed)))

    @property
    def status(self) -> Status | None:
        document = self.read(guestinfo.STATUS) if self.powered_on else b""
        return documents.load(Status, document) if document else None


class VCenter:
    def __init__(self, instance: Any, folder: str) -> None:
        self.content = instance.RetrieveContent()
        self._stub, self._folder = instance._stub, folder

    def find(self, kind: Any, identity: str) -> Any:
        return kind(identity, self._stub)

    def vms(self) -> list[Vm]:
        """Return the cluster's VMs, including any that the program no longer declares."""
        found = []
        for child in vim.Folder(self._folder, self._stub).childEntity:
            with contextlib.suppress(vmodl.fault.ManagedObjectNotFound):
                # A VM has no config while it is being cloned.
                config = child.config if isinstance(child, vim.VirtualMachine) else None
                if config and not config.template:
                    found.append(Vm(child.name, config, _is_on(child), child))
        return sorted((vm for vm in found if MACHINE in vm.extra_config), key=lambda vm: vm.name)

    def leftover(self, name: str) -> Any:
        """Return the clone of this name whose data disk could not be attached, or None.

        The vSphere provider leaves such a clone behind, powered off and with only its root disk.
        """
        for child in vim.Folder(self._folder, self._stub).childEntity:
            if isinstance(child, vim.VirtualMachine) and child.name == name and child.config:
                disks = [
                    d
                    for d in child.config.hardware.device
                    if isinstance(d, vim.vm.device.VirtualDisk)
                ]
                if len(disks) == 1 and not (child.config.template or _is_on(child)):
                    return child
        return None


def _is_on(vm: Any) -> bool:
    return bool(vm.runtime.powerState == "poweredOn")


def login(address: Mapping[str, Any]) -> Login:
    """Return the provider's login. Its environment variables fill in what `address` lacks."""

    def setting(key: str, variable: str) -> str:
        return str(address.get(key) or os.environ.get(variable, ""))

    found = Login(
        setting("server", "VSPHERE_SERVER"),
        setting("user", "VSPHERE_USER"),
        setting("password", "VSPHERE_PASSWORD"),
        insecure=values.is_on(
            setting("insecure", "VSPHERE_ALLOW_UNVERIFIED_SSL").replace("1", "on")
        ),
    )
    if not (found.server and found.user and found.password):
        raise Refused(
            "there is no vCenter login: set vsphere:vsphereServer, vsphere:user and "
            "vsphere:password, or VSPHERE_SERVER, VSPHERE_USER and VSPHERE_PASSWORD"
        )
    return found


@contextlib.contextmanager
def session(address: Mapping[str, Any]) -> Iterator[VCenter]:
    """Log in to vCenter for the length of a `with` block. Failures become `PlatformError`s.

    `address` holds the ID of the cluster's `folder`, and the settings that `login` reads.
    """
    account = login(address)
    try:
        instance = _connect(account)
        try:
            yield VCenter(instance, address["folder"])
        finally:
            with contextlib.suppress(Exception):
                instance.content.sessionManager.Logout()
            instance._stub.DropConnections()
    except vim.fault.InvalidLogin:
        raise Refused(f"vCenter {account.server} refuses the password of {account.user}") from None
    except vmodl.MethodFault as fault:
        privilege = getattr(fault, "privilegeId", "")
        cause = f"{account.user} lacks {privilege}" if privilege else fault.msg or fault._wsdlName
        raise PlatformError(f"vCenter {account.server} refuses: {cause}") from None
    except (OSError, http.client.HTTPException) as error:
        raise PlatformError(f"vCenter {account.server} gives no answer: {error}") from None


def _connect(account: Login) -> Any:
    server = urlsplit(f"https://{account.server}")
    stub = _sdk.SoapStubAdapter(
        server.hostname,
        server.port or 443,
        version="vim.version.version11",  # vSphere 6.5
        sslContext=account.context(),
        httpConnectionTimeout=60,
    )
    instance = vim.ServiceInstance("ServiceInstance", stub)
    instance.RetrieveContent().sessionManager.Login(account.user, account.password)
    return instance


def wait_for_task(task: Any) -> Any:
    """Wait for a vCenter task, and return its result or raise its fault."""
    deadline = time.monotonic() + _LONGEST_TASK
    while (info := task.info).state not in ("success", "error"):
        if time.monotonic() > deadline:
            raise PlatformError(f"vCenter has not finished {info.descriptionId} in an hour")
        time.sleep(0.5)
    if info.error:
        raise info.error
    return info.result
