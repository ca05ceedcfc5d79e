"""The agent's side of AWS. `options` says what it expects of the component."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from etcd_bootstrap.errors import FormatError, PlatformError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.machine import Existence, Machine, Phase
from etcd_bootstrap.formats.settings import Boot, Keys, Settings, Topology
from etcd_bootstrap.host import files
from etcd_bootstrap.net.aws import Rejected, Session
from etcd_bootstrap.net.retry import retry
from etcd_bootstrap.platforms import disk, fence
from etcd_bootstrap.platforms.aws import instances, interface, options, registration, volumes
from etcd_bootstrap.platforms.aws.group import Group
from etcd_bootstrap.platforms.aws.metadata import Metadata, Role
from etcd_bootstrap.platforms.base import Platform
from etcd_bootstrap.stores.s3 import Location, S3Store

T = TypeVar("T")

APPEARS_WITHIN = 20.0
"""Seconds that one `prepare` waits for the kernel to show what was attached."""


@dataclasses.dataclass(frozen=True)
class Identity:
    """This machine and its data volume.

    It is saved on the machine, so that the disk can be mounted after a reboot while AWS's API is
    down.
    """

    machine: Machine
    volume: str


class Aws(Platform):
    can_replace = True

    def __init__(self, boot: Boot) -> None:
        self._metadata = Metadata()
        self._role = role = Role(self._metadata)
        store = S3Store(boot.store, role.credentials, role.forget) if boot.store else None
        super().__init__(boot, store)
        self._session = Session(self._option(options.REGION), role.credentials, role.forget)
        self._group = Group(self._session, self._metadata)
        self._identity: Identity | None = None
        self._mounted = ""

    def keys(self, settings: Settings) -> Keys:
        secret, action = self._option(options.SECRET), "secretsmanager:GetSecretValue"
        url = f"{self._session.endpoint('secretsmanager')}/"
        headers = {
            "content-type": "application/x-amz-json-1.1",
            "x-amz-target": action.replace(":", "."),
        }
        body = json.dumps({"SecretId": secret}).encode()
        reply = retry(lambda: self._session.send(action, "POST", url, headers, body))
        try:
            return documents.load(Keys, json.loads(reply.body)["SecretString"])
        except (ValueError, KeyError, TypeError):
            raise PlatformError(f"the secret {secret} holds no keys: run `pulumi up`") from None

    def me(self, settings: Settings) -> Machine:
        return self._identify(settings).machine

    def machines(self, settings: Settings) -> list[Machine]:
        if settings.topology is Topology.ELASTIC:
            return self._group.machines(self._group.roster())
        try:
            found = instances.by_member(self._session, self._option(options.CLUSTER_ID))
        except PlatformError:
            return list(settings.members)
        absent = Machine("", "", phase=Phase.STARTING)
        machines = []
        for member in settings.members:
            instance = found.get(member.name, absent)
            machines.append(dataclasses.replace(member, id=instance.id, phase=instance.phase))
        return machines

    def look_up(self, settings: Settings, storage_ids: Collection[str]) -> dict[str, Existence]:
        volume_ids = [key for key in storage_ids if key.startswith("vol-")]
        instance_ids = [key for key in storage_ids if key.startswith("i-")]
        return {
            **volumes.look_up(self._session, volume_ids),
            **instances.look_up(self._session, instance_ids),
        }

    def prepare(self, settings: Settings) -> None:
        fence.keep_etcd_from(self._metadata.url)
        identity = self._identify(settings)
        if settings.topology is Topology.STABLE:
            self._attach(identity)
        devices = volumes.devices(identity.volume)
        _await(lambda: any(map(os.path.exists, devices)), identity.volume)
        disk.mount(devices, self.boot.disk)
        self._mounted = identity.volume

    def disk_ready(self) -> bool:
        if self._identity is None or not super().disk_ready():
            return False
        volume = self._identity.volume
        # An agent that has just restarted finds the disk mounted, and etcd running on it.
        return volume == self._mounted or disk.is_mounted(volumes.devices(volume), self.boot.disk)

    def register(self, settings: Settings, live: Sequence[Machine]) -> None:
        failures = []
        for step in (self._list_in_record, self._list_in_target_group, self._protect):
            try:
                step(settings, live)
            except PlatformError as error:
                failures.append(str(error))
        if failures:
            raise PlatformError("; ".join(failures))

    def replace(self, settings: Settings, machine: Machine) -> None:
        if not machine.id:
            raise PlatformError(f"the instance of {machine.name} is not known")
        try:
            self._session.query(
                "autoscaling:TerminateInstanceInAutoScalingGroup",
                {"InstanceId": machine.id, "ShouldDecrementDesiredCapacity": "false"},
            )
        except Rejected:
            # A group refuses an instance that it has terminated already.
            found = instances.by_id(self._session, [machine.id]).get(machine.id)
            if found and not found.terminated and found.machine.phase is not Phase.TERMINATING:
                raise

    def release(self, settings: Settings, machine: Machine) -> None:
        if settings.topology is Topology.ELASTIC:
            self._group.protect([machine.id or machine.name], protected=False)

    def open_store(self, url: str) -> S3Store:
        return S3Store(url, self._role.credentials, self._role.forget)

    def download(self, url: str) -> Iterator[bytes]:
        if not url.startswith("s3://"):
            return super().download(url)
        location = Location.parse(url)
        bucket = dataclasses.replace(
            location, prefix="", region=location.region or self._session.region
        )
        return self.open_store(bucket.url).download(location.prefix)

    def _option(self, name: str) -> str:
        if not self.boot.options.get(name):
            raise PlatformError(f"this machine's user-data has no option {name!r}")
        return self.boot.options[name]

    def _identify(self, settings: Settings) -> Identity:
        path = Path(self.boot.home, "aws-identity.json")
        known, own_id = self._identity, self._metadata.instance_id
        if known is None:
            with contextlib.suppress(OSError, FormatError):
                saved = documents.load(Identity, path.read_bytes())
                # The file may have come with an image that was made from another member's machine.
                known = saved if saved.machine.id == own_id else None
        if settings.topology is Topology.ELASTIC:
            identity = known or self._describe(own_id)
        elif declared := [m for m in settings.members if m.name == self.boot.member]:
            identity = Identity(dataclasses.replace(declared[0], id=own_id), declared[0].storage_id)
        elif known:
            identity = known  # A member that is no longer declared serves until it is removed.
        else:
            raise PlatformError(f"the settings do not declare the member {self.boot.member}")
        if identity != known:
            with contextlib.suppress(OSError):
                files.write(path, documents.dump(identity))
        self._identity = identity
        return identity

    def _describe(self, own_id: str) -> Identity:
        found = instances.by_id(self._session, [own_id]).get(own_id)
        if found is None or not found.machine.address:
            raise PlatformError(f"EC2 does not list this instance, {own_id}, yet")
        if not found.machine.host:
            raise PlatformError("this instance has no private DNS name: turn on DNS in its VPC")
        if not found.volume:
            raise PlatformError(f"this instance has no volume at {options.DATA_DEVICE}")
        return Identity(dataclasses.replace(found.machine, phase=Phase.RUNNING), found.volume)

    def _attach(self, identity: Identity) -> None:
        """Attach the member's interface and volume, and route its traffic.

        The interface comes first, so that two machines never end up with one of the two each.
        """
        key, ports = self._option(options.INTERFACE), identity.machine.ports
        if interface.find_mac(self._metadata, key) is None:
            interface.attach(self._session, key, self._metadata.instance_id)
        volumes.attach(self._session, identity.volume, self._metadata.instance_id)
        link = _await(lambda: interface.find_link(self._metadata, key), key)
        interface.route(link, (ports.peer, ports.agent))

    def _list_in_record(self, settings: Settings, live: Sequence[Machine]) -> None:
        if name := settings.options.get(options.RECORD):
            zone = settings.options[options.ZONE_ID]
            addresses = [address for address, _ in _targets(live)]
            registration.set_record(self._session, zone, name, addresses, options.RECORD_TTL)

    def _list_in_target_group(self, settings: Settings, live: Sequence[Machine]) -> None:
        if arn := settings.options.get(options.TARGET_GROUP):
            wanted, listed = _targets(live), registration.targets(self._session, arn)
            registration.change(self._session, "RegisterTargets", arn, wanted - listed)
            registration.change(self._session, "DeregisterTargets", arn, listed - wanted)

    def _protect(self, settings: Settings, live: Sequence[Machine]) -> None:
        """Protect the live machines from scale-in, unless the group is to shrink.

        This matters for a machine that was released, and joined again when the size was raised.
        """
        if settings.topology is Topology.ELASTIC and len(live) <= settings.size:
            self._group.protect([machine.id or machine.name for machine in live], protected=True)


def _targets(live: Sequence[Machine]) -> set[registration.Target]:
    if unknown := [machine.name for machine in live if not machine.address]:
        raise PlatformError(f"the address of {unknown[0]} is not known")
    return {(machine.address, machine.ports.client) for machine in live}


def _await(look: Callable[[], T | None], what: str) -> T:
    """Wait until `look` finds the device that was attached, and return what it found."""
    deadline = time.monotonic() + APPEARS_WITHIN
    while not (found := look()):
        if time.monotonic() > deadline:
            raise PlatformError(f"{what} is attached, but this machine does not show it yet")
        time.sleep(0.1)
    return found
