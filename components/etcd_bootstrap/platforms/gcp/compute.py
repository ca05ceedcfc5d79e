"""Instances and disks: listing them, and looking them up by ID."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats.machine import Existence, Machine, Phase
from etcd_bootstrap.net.gcp import Api, Json, Rejected, Token, reading
from etcd_bootstrap.platforms.gcp import options

# Without a mask, every instance comes with its whole startup script.
_FIELDS = "id,name,zone,status,networkInterfaces/networkIP"
_PHASES = {
    "PENDING": Phase.STARTING,
    "PROVISIONING": Phase.STARTING,
    "STAGING": Phase.STARTING,
    "RUNNING": Phase.RUNNING,
}
"""The rest count as stopped: TERMINATED means powered off, and STOPPING may lead there."""


class Compute:
    def __init__(self, project: str, token: Token) -> None:
        self._project = project
        self._api = Api("compute", token)
        self._root = f"compute/v1/projects/{project}"

    def machines(self, labels: Mapping[str, str], zones: Iterable[str] = ()) -> list[Machine]:
        """The instances that have all these labels, in the given zones or else in any."""
        match = " ".join(f"(labels.{key} = {json.dumps(value)})" for key, value in labels.items())
        with reading("the instances"):
            scopes = self._scopes(match, {f"zones/{zone}" for zone in zones})
            found = [self._machine(instance) for scope in scopes for instance in scope]
        return sorted(found, key=lambda machine: machine.name)

    def existence(self, collection: str, storage_id: str) -> Existence:
        """`collection` is `disks` or `instances`."""
        found = self._find(collection, storage_id, "id,status")
        if found is None:
            return Existence.NOT_FOUND
        return Existence.DESTROYED if found.get("status") == "DELETING" else Existence.EXISTS

    def delete(self, machine: Machine) -> None:
        """Its group then repairs it, from the current template."""
        if path := self._path(machine):
            _check(self._api.call("DELETE", f"{self._root}/{path}"))

    def release(self, region: str, group: str, machine: Machine) -> None:
        """Delete this instance, and lower its group's size with it."""
        if path := self._path(machine):
            body = {"instances": [path], "skipInstancesOnValidationError": True}
            _check(
                self._api.call("POST", f"{self._group(region, group)}/deleteInstances", {}, body)
            )

    def group_size(self, region: str, group: str) -> int:
        found = self._api.call("GET", self._group(region, group), {"fields": "targetSize"})
        with reading(f"group {group}"):
            return int(found["targetSize"])

    def resize(self, region: str, group: str, size: int) -> None:
        _check(self._api.call("POST", f"{self._group(region, group)}/resize", {"size": str(size)}))

    def _group(self, region: str, group: str) -> str:
        return f"{self._root}/regions/{region}/instanceGroupManagers/{group}"

    def _path(self, machine: Machine) -> str:
        """Empty if the instance is gone: its name may be its successor's by now."""
        found = self._find("instances", options.storage_id(machine.zone, machine.id), "id,name")
        with reading(machine.name):
            return f"zones/{machine.zone}/instances/{found['name']}" if found else ""

    def _find(self, collection: str, storage_id: str, fields: str) -> Json | None:
        zone, _, number = storage_id.partition("/")
        path = f"zones/{zone}/{collection}/{number}"
        try:
            found = self._api.call("GET", f"{self._root}/{path}", {"fields": fields})
        except Rejected as error:
            # A missing project, or a proxy, also answers 404. That says nothing about the holder.
            if error.status == 404 and f"{path}' was not found" in str(error):
                return None
            raise
        if found.get("id") != number:
            raise PlatformError(f"Google's description of {path} has another ID, or none")
        return found

    def _scopes(self, match: str, wanted: set[str]) -> list[list[Json]]:
        """One call for all zones. One that is not wanted may be down."""
        fields = f"kind,nextPageToken,unreachables,items/*/warning,items/*/instances({_FIELDS})"
        query = {"filter": match, "fields": fields, "returnPartialSuccess": "true"}
        path, found = f"{self._root}/aggregated/instances", []
        for page in self._api.pages(path, query, "compute#instanceAggregatedList"):
            scopes = page.get("items", {})
            down = [name for name, scope in scopes.items() if _is_partial(scope)]
            for name in (*down, *page.get("unreachables", ())):
                # Only what is plainly another zone is left out.
                zone = name[name.find("zones/") :] if "zones/" in name else ""
                if not (wanted and zone) or zone in wanted:
                    raise PlatformError(f"Compute Engine cannot list the instances in {name}")
            found += [s.get("instances", []) for n, s in scopes.items() if n in (wanted or scopes)]
        return found

    def _machine(self, instance: Json) -> Machine:
        zone = instance["zone"].rpartition("/")[2]
        address = (instance.get("networkInterfaces") or [{}])[0].get("networkIP", "")
        phase = _PHASES.get(instance["status"], Phase.STOPPED)
        if phase is Phase.RUNNING and not address:
            phase = Phase.STARTING
        return describe(self._project, zone, instance["name"], instance["id"], address, phase)


def describe(
    project: str, zone: str, name: str, number: str, address: str, phase: Phase = Phase.RUNNING
) -> Machine:
    return Machine(
        name=name,
        host=f"{name}.{options.internal_domain(project, zone)}" if address else "",
        storage_id=options.storage_id(zone, number),
        id=number,
        address=address,
        zone=zone,
        phase=phase,
    )


def _is_partial(scope: Json) -> bool:
    return scope.get("warning", {}).get("code") in ("UNREACHABLE", "PARTIAL_SUCCESS")


def _check(operation: Json) -> None:
    """It is not awaited: the agent asks again until discovery shows the change."""
    with reading("an operation"):
        for error in operation.get("error", {}).get("errors", ()):
            raise PlatformError(f"Compute Engine refused: {error['message']}")
