"""The agent's side of GCP. `options` says what it expects of the component."""

from __future__ import annotations

import base64
import bz2
import dataclasses
import re
from collections.abc import Collection, Iterator, Sequence

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.etcd import install
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.machine import Existence, Machine
from etcd_bootstrap.formats.settings import Boot, Keys, Settings, Topology
from etcd_bootstrap.net.gcp import Api, Rejected, reading
from etcd_bootstrap.platforms import disk, fence
from etcd_bootstrap.platforms.base import Platform
from etcd_bootstrap.platforms.gcp import compute, options
from etcd_bootstrap.platforms.gcp.metadata import ADDRESS, Metadata
from etcd_bootstrap.stores.gcs import GcsStore

_DEVICE = f"/dev/disk/by-id/google-{options.DATA_DEVICE}"
_STORAGE_ID = re.compile(r"[a-z0-9-]+/[0-9]+")


class Gcp(Platform):
    can_replace = True
    releases = install.GOOGLE_MIRROR

    def __init__(self, boot: Boot) -> None:
        self._metadata = Metadata()
        token = self._metadata.token
        super().__init__(boot, GcsStore(boot.store, token) if boot.store else None)
        self._project = boot.options[options.PROJECT]
        self._region = boot.options[options.REGION]
        self._cluster_id = boot.options[options.CLUSTER_ID]
        self._compute = compute.Compute(self._project, token)
        self._secrets = Api("secretmanager", token)
        self._dns = Api("dns", token)
        self._prepared = False

    def keys(self, settings: Settings) -> Keys:
        stable = settings.topology is Topology.STABLE
        owner = self._metadata.attribute(options.MEMBER_KEY) if stable else options.SHARED
        # `latest` can lag behind a new version, so it is used only by a member that is leaving, for
        # which the settings name no version.
        version = settings.options.get(options.SECRET_VERSION + owner, "latest")
        secret = options.member_resource(self._cluster_id, owner)
        path = f"v1/projects/{self._project}/secrets/{secret}/versions/{version}:access"
        found = self._secrets.call("GET", path)
        with reading(f"secret {secret}"):
            data = base64.b64decode(found["payload"]["data"])
        return documents.load(Keys, data)

    def me(self, settings: Settings) -> Machine:
        metadata = self._metadata
        zone, instance, number, address = map(metadata.get, ("zone", "name", "id", ADDRESS))
        machine = compute.describe(
            self._project, zone.rpartition("/")[2], instance, number, address
        )
        if settings.topology is Topology.ELASTIC:
            return machine
        name, storage_id = (
            metadata.attribute(options.MEMBER_KEY),
            metadata.attribute(options.STORAGE_ID_KEY),
        )
        for member in settings.members:
            if member.name == name:
                if member.storage_id != storage_id:
                    raise PlatformError(
                        f"this machine has disk {storage_id}, and the settings give {name} disk "
                        f"{member.storage_id}: let `pulumi up` finish"
                    )
                return dataclasses.replace(member, id=machine.id)
        return dataclasses.replace(machine, name=name, storage_id=storage_id, host=machine.address)

    def machines(self, settings: Settings) -> list[Machine]:
        zones = settings.options[options.ZONES].split(",")
        found = self._compute.machines({options.CLUSTER_LABEL: self._cluster_id}, zones)
        if settings.topology is Topology.ELASTIC:
            return found
        declared = {options.member_resource(self._cluster_id, m.name): m for m in settings.members}
        return [
            dataclasses.replace(declared[machine.name], id=machine.id, phase=machine.phase)
            for machine in found
            if machine.name in declared
        ]

    def look_up(self, settings: Settings, storage_ids: Collection[str]) -> dict[str, Existence]:
        collection = "disks" if settings.topology is Topology.STABLE else "instances"
        return {
            storage_id: self._compute.existence(collection, storage_id)
            for storage_id in storage_ids
            if _STORAGE_ID.fullmatch(storage_id)
        }

    def prepare(self, settings: Settings) -> None:
        fence.keep_etcd_from(self._metadata.url)
        if settings.topology is Topology.STABLE:
            self.me(settings)  # Raises if this machine has a different disk than the settings say.
        disk.mount([_DEVICE], self.boot.disk)
        if settings.topology is Topology.ELASTIC:
            try:
                self._grow_group(settings)
            except PlatformError:
                # A machine that has just booted must serve, whether or not its group can grow.
                if self._prepared:
                    raise
        self._prepared = True

    def _grow_group(self, settings: Settings) -> None:
        """Raise the group's size to that in the settings.

        Pulumi leaves the size alone, since a group that is shrunk picks the instances to delete
        itself.
        """
        size = self._compute.group_size(self._region, self._cluster_id)
        # The settings are read again: a copy that is a moment old would undo a shrink that the
        # others have begun.
        if size < settings.size == documents.load(Settings, self.settings()).size:
            self._compute.resize(self._region, self._cluster_id, settings.size)

    def register(self, settings: Settings, live: Sequence[Machine]) -> None:
        # A load balancer needs nothing from us: it follows the group and asks each agent's /health.
        wanted = sorted({machine.address for machine in live if machine.address})
        if not (wanted and settings.options.get(options.RECORD)):
            return
        name = f"{settings.options[options.RECORD].rstrip('.')}."
        record = {"name": name, "type": "A", "ttl": options.RECORD_TTL, "rrdatas": wanted}
        records = f"dns/v1/{settings.options[options.DNS_ZONE]}/rrsets"
        try:
            found = self._dns.call("GET", f"{records}/{name}/A")
        except Rejected as error:
            if error.status != 404:
                raise
            self._dns.call("POST", records, body=record)
        else:
            if sorted(found.get("rrdatas", ())) != wanted:
                self._dns.call("PATCH", f"{records}/{name}/A", body=record)

    def replace(self, settings: Settings, machine: Machine) -> None:
        if found := self._instance(settings, machine):
            self._compute.delete(found)

    def release(self, settings: Settings, machine: Machine) -> None:
        if settings.topology is Topology.ELASTIC and (found := self._instance(settings, machine)):
            self._compute.release(self._region, self._cluster_id, found)

    def _instance(self, settings: Settings, machine: Machine) -> Machine | None:
        """Return the machine with its instance's ID and zone, or None if it is not listed.

        A machine that comes from the settings or the record lacks the instance's ID.
        """
        if machine.id and machine.zone:
            return machine
        return next(
            (m for m in self.machines(settings) if m.storage_id == machine.storage_id), None
        )

    def bundle(self, sha256: str) -> Iterator[bytes]:
        if self.store is None:
            return super().bundle(sha256)
        packed = b"".join(self.store.download(options.bundle_key(sha256)))
        try:
            return iter([bz2.decompress(base64.b64decode(packed))])
        except (OSError, ValueError) as error:
            raise PlatformError(f"the new agent cannot be unpacked: {error}") from None

    def open_store(self, url: str) -> GcsStore:
        return GcsStore(url, self._metadata.token)

    def download(self, url: str) -> Iterator[bytes]:
        if not url.startswith("gs://"):
            return super().download(url)
        folder, _, name = url.rpartition("/")
        return self.open_store(folder).download(name)
