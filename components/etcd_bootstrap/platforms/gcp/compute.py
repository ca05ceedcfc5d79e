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
"""Any other status counts as stopped: TERMINATED means powered off, and STOPPING may lead there."""


class Compute:
    def __init__(self, project: str, token: Token) -> None:
        self._project = project
        self._api = Api("compute", token)
        self._root = f"compute/v1/projects/{project}"

    def machines(self, labels: Mapping[str, str], zones: Iterable[str] = ()) -> list[Machine]:
        """Return the instances that have all these labels, in the given zones or else in any."""
        match = " ".join(f"(labels.{key} = {json.dumps(value)})" for key, value in labels.items())
        with reading("the instances"):
            scopes = self._instances_by_zone(match, {f"zones/{zone}" for zone in zones})
            found = [self._machine(instance) for scope in scopes for instance in scope]
        return sorted(found, key=lambda machine: machine.name)

    def existence(self, collection: str, storage_id: str) -> Existence:
        """Look up a storage ID in `collection`, which is `disks` or `instances`."""
        found = self._find(collection, storage_id, "id,status")
        if found is None:
            return Existence.NOT_FOUND
        return Existence.DESTROYED if found.get("status") == "DELETING" else Existence.EXISTS

    def delete(self, machine: Machine) -> None:
        """Delete the instance. Its group then makes a new one from the current template."""
        if path := self._path(machine):
            _raise_if_failed(self._api.call("DELETE", f"{self._root}/{path}"))

    def release(self, region: str, group: str, machine: Machine) -> None:
        """Delete this instance, and lower its group's size with it."""
        if path := self._path(machine):
            body = {"instances": [path], "skipInstancesOnValidationError": True}
            _raise_if_failed(
                self._api.call("POST", f"{self._group(region, group)}/deleteInstances", {}, body)
            )

    def group_size(self, region: str, group: str) -> int:
        found = self._api.call("GET", self._group(region, group), {"fields": "targetSize"})
        with reading(f"group {group}"):
            return int(found["targetSize"])

    def resize(self, region: str, group: str, size: int) -> None:
        _raise_if_failed(
            self._api.call("POST", f"{self._group(region, group)}/resize", {"size": str(size)})
        )

    def _group(self, region: str, group: str) -> str:
        return f"{self._root}/regions/{region}/instanceGroupManagers/{group}"

    def _path(self, machine: Machine) -> str:
        """Return the instance's path, or "" if it is gone.

        It is looked up by ID, since its name may be its successor's by now.
        """
        found = self._find("instances", options.storage_id(machine.zone, machine.id), "id,name")
        with reading(machine.name):
            return f"zones/{machine.zone}/instances/{found['name']}" if found else ""

    def _find(self, collection: str, storage_id: str, fields: str) -> Json | None:
        zone, _, number = storage_id.partition("/")
        path = f"zones/{zone}/{collection}/{number}"
        try:
            found = self._api.call("GET", f"{self._root}/{path}", {"fields": fields})
        except Rejected as error:
            # A missing project, or a proxy, also gives 404. That does not show that the disk or
            # instance is gone.
            if error.status == 404 and f"{path}' was not found" in str(error):
                return None
            raise
        if found.get("id") != number:
            raise PlatformError(f"Google's description of {path} has another ID, or none")
        return found

    def _instances_by_zone(self, match: str, wanted: set[str]) -> list[list[Json]]:
        """Return the matching instances as a list for each zone, from one listing of all zones.

        An unreachable zone is an error, unless `wanted` names zones and that is not one of them.
        """
        fields = f"kind,nextPageToken,unreachables,items/*/warning,items/*/instances({_FIELDS})"
        query = {"filter": match, "fields": fields, "returnPartialSuccess": "true"}
        path = f"{self._root}/aggregated/instances"
        found: list[list[Json]] = []
        for page in self._api.pages(path, query, "compute#instanceAggregatedList"):
            scopes = page.get("items", {})
            down = [name for name, scope in scopes.items() if _is_partial(scope)]
            for name in (*down, *page.get("unreachables", ())):
                # A failure is ignored only if it clearly names a zone that is not wanted.
                zone = name[name.find("zones/") :] if "zones/" in name else ""
                if not (wanted and zone) or zone in wanted:
                    raise PlatformError(f"Compute Engine cannot list the instances in {name}")
            for name, scope in scopes.items():
                if not wanted or name in wanted:
                    found.append(scope.get("instances", []))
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


def _raise_if_failed(operation: Json) -> None:
    """Raise if the operation has failed already.

    Nothing waits for it to finish: the agent asks again until discovery shows the change.
    """
    with reading("an operation"):
        for error in operation.get("error", {}).get("errors", ()):
            raise PlatformError(f"Compute Engine refused: {error['message']}")
