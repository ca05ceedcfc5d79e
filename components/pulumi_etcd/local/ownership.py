"""Which stack runs the members in a folder."""

from __future__ import annotations

import os

import pulumi

from pulumi_etcd.local import keeper
from pulumi_etcd.local.folder import Folder


def this_stack() -> str:
    return f"the stack {pulumi.get_stack()} of {os.getcwd()}"


def claimant(folder: Folder) -> str:
    return folder.claim.read_text() if folder.claim.exists() else ""


def running_for(folder: Folder) -> str:
    """The claimant, while any member runs. A resource of its that seems new is being replaced."""
    used = any(keeper.running(folder.home(member)) for member in folder.members())
    return claimant(folder) if used else ""


def override(folder: Folder) -> str:
    return f"To go ahead all the same, as when the stack's state is lost, delete {folder.claim}"
