"""How our resources wait on vCenter and the guests."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from etcd_bootstrap.errors import AgentError
from pulumi_etcd.resources.provider import fail
from pulumi_etcd.vsphere import vcenter

T = TypeVar("T")

POLL = 2.0


class NotYet(AgentError):
    """A step must wait. The message says for what, as a clause that an operator can act on."""


def once(props: Mapping[str, Any], step: Callable[[vcenter.VCenter], T]) -> T:
    """Run `step` in a vCenter session, and fail the operation if it raises an `AgentError`."""
    return until({**props, "timeout": 0}, step)


def until(props: Mapping[str, Any], step: Callable[[vcenter.VCenter], T]) -> T:
    """Run `step` in a vCenter session, and return its result.

    After an `AgentError` it is tried again, for up to `props["timeout"]` seconds, and then the
    operation fails. A refused login fails at once.
    """
    deadline = time.monotonic() + props["timeout"]
    while True:
        try:
            with vcenter.session(props["address"]) as connected:
                while True:
                    try:
                        return step(connected)
                    except NotYet:
                        if time.monotonic() >= deadline:
                            raise
                    time.sleep(POLL)
        except AgentError as error:
            if isinstance(error, vcenter.Refused) or time.monotonic() >= deadline:
                fail(f"{props['owner']}: {error}.")
        time.sleep(POLL)
