"""Which stack runs the members in a folder."""

from __future__ import annotations

import os

import pulumi

from pulumi_etcd.local import keeper
from pulumi_etcd.local.folder import Folder


def this_stack() -> str:
    return f"the stack {pulumi.get_stack()} of {os.getcwd()}"


def owning_stack(folder: Folder) -> str:
    """Return the stack that last started members in the folder, or ""."""
    return folder.owner_file.read_text() if folder.owner_file.exists() else ""


def running_for(folder: Folder) -> str:
    """Return the stack whose members are running in the folder, or "" if none is running.

    If that is this stack, a resource that has no old inputs is being replaced, not created.
    """
    used = any(keeper.running(folder.home(member)) for member in folder.members())
    return owning_stack(folder) if used else ""


def override_advice(folder: Folder) -> str:
    """Return the sentence that tells the user how to get past a refusal based on `running_for`."""
    return (
        f"To go ahead all the same, as when the stack's state is lost, delete {folder.owner_file}"
    )
