"""The keys that a VM and Pulumi share, and how the guest reads and writes them.

To vCenter they are entries of the VM's `extraConfig`, which any read-only user can list.
"""

from __future__ import annotations

import base64
import shutil

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.host import programs

SETTINGS = "guestinfo.pulumi-etcd.settings"
RETIRED = "guestinfo.pulumi-etcd.retired"
"""The storage IDs of the disks that were replaced by others, separated by spaces."""
SEALED = "guestinfo.pulumi-etcd.sealed"
"""A `Sealed` document, encrypted to `RECIPIENT`."""
RECIPIENT = "guestinfo.pulumi-etcd.recipient"
"""Written by the guest: a certificate whose private key never leaves it."""
STATUS = "guestinfo.pulumi-etcd.status"
"""Written by the guest: the agent's status."""
BOOT = "guestinfo.pulumi-etcd.boot"
"""Written by the guest: why its boot script failed."""
AGENT = "guestinfo.pulumi-etcd.agent.{}"
"""The pieces of the agent bundle, numbered from 0."""


def encode(data: bytes) -> str:
    """Encode a value as base64, since a .vmx file and the guest's tools mangle some characters."""
    return base64.b64encode(data).decode()


def decode(value: str) -> bytes:
    try:
        return base64.b64decode(value.strip(), validate=True)
    except ValueError:
        raise PlatformError("a guestinfo value is not base64: run `pulumi up --refresh`") from None


def read(key: str) -> bytes:
    """Return the key's value, or b"" if it is not set."""
    return decode(_ask(f"info-get {key}"))


def write(key: str, data: bytes) -> None:
    _ask(f"info-set {key} {encode(data)}")


def _ask(request: str) -> str:
    # Our VMs restrict guestinfo to root, and on such a VM only vmtoolsd may write to it.
    tool = ["vmtoolsd", "--cmd"] if shutil.which("vmtoolsd") else ["vmware-rpctool"]
    if not shutil.which(tool[0]):
        raise PlatformError("cannot reach guestinfo: install open-vm-tools in the image")
    try:
        return programs.run([*tool, request], 30, inherit=True)
    except programs.Failed as error:
        if "No value found" in error.output:
            return ""
        asked = " ".join(request.split()[:2])
        raise PlatformError(f"`{tool[0]} {asked}` failed: {error.output}") from None
