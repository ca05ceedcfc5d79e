"""What the instance group and the consoles know of machines that have not spoken."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from etcd_bootstrap.net.gcp import Api, Json, Rejected, reading
from pulumi_etcd.gcp.calls import api
from pulumi_etcd.resources import arrivals
from pulumi_etcd.resources.arrivals import Arrival

_CONSOLE = 200_000
_FIXES = {
    "quota": "raise that quota, or free some of it",
    "kms": "enable kms_key, and let Compute Engine's service agent use it",
    "pool_exhausted": "choose another machine_type, or other zones",
}
"""By words of the error."""
_BRIEF = 30.0
"""A group tries again every few seconds, and its error has no time, so none is believed at once."""


class GcpLaunches:
    def read(self, address: Mapping[str, Any], heard: Collection[str]) -> list[Arrival]:
        compute = api("compute", address)
        group = "projects/{project}/regions/{region}/instanceGroupManagers/{group}".format(
            **address
        )
        listed = compute.call("POST", f"compute/v1/{group}/listManagedInstances")
        with reading("the group's instances"):
            unheard = [
                one for one in listed.get("managedInstances", ()) if one.get("id") not in heard
            ]
            return [_arrival(compute, one) for one in unheard if one["currentAction"] != "DELETING"]


def _arrival(compute: Api, managed: Json) -> Arrival:
    path, number = (
        managed["instance"][managed["instance"].index("projects/") :],
        managed.get("id", ""),
    )
    name = path.rpartition("/")[2]
    if managed.get("instanceStatus") == "RUNNING":
        try:
            port = compute.call("GET", f"compute/v1/{path}/serialPort", {"start": str(-_CONSOLE)})
        except Rejected as refusal:
            if refusal.status == 403:
                raise
            port = {}
        return arrivals.from_console(name, number, port.get("contents", ""))
    for error in managed.get("lastAttempt", {}).get("errors", {}).get("errors", ()):
        said = f"{error['code']}: {error['message']}".rstrip(". ")
        fix = next((fix for words, fix in _FIXES.items() if words in said.lower()), "")
        trouble = f'its group cannot make it: "{said}"' + (f". The fix: {fix}" if fix else "")
        return Arrival(name, "", False, trouble, _BRIEF if "QUOTA" in said else arrivals.RETRIED)
    return Arrival(name, number)
