"""The agent's side of vSphere. Only `elastic` talks to vCenter, and only to read."""

from __future__ import annotations

import bz2
import dataclasses
import glob
import itertools
import threading
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats.machine import Existence, Machine
from etcd_bootstrap.formats.settings import Boot, Keys, Settings, Topology
from etcd_bootstrap.host import files
from etcd_bootstrap.net.routes import is_local
from etcd_bootstrap.platforms import disk
from etcd_bootstrap.platforms.self_hosted import Secrets, SelfHosted
from etcd_bootstrap.platforms.vsphere import discovery, guestinfo, options
from etcd_bootstrap.platforms.vsphere.sealed import Recipient, Sealed
from etcd_bootstrap.platforms.vsphere.soap import Session

_REREAD = 30.0
_BY_UUID = "/dev/disk/by-id/wwn-0x{}"
_BY_PLACE = f"/dev/disk/by-path/*-scsi-0:0:{options.DATA_UNIT}:0"


class VSphere(SelfHosted):
    publishes_elsewhere = True
    poll = 5.0

    def __init__(self, boot: Boot) -> None:
        super().__init__(boot)
        self._lock = threading.RLock()
        self._recipient = Recipient(Path(boot.home, "recipient.pem"))
        self._opened: tuple[bytes, Sealed] | None = None
        self._opened_at = 0.0
        self._session: Session | None = None
        self._me: Machine | None = None

    def settings(self) -> bytes:
        self._sealed()
        self._kept(guestinfo.RETIRED)
        return self._delivered(guestinfo.SETTINGS)

    def keys(self, settings: Settings) -> Keys:
        return self._sealed(fresh=True).secrets.keys

    def me(self, settings: Settings) -> Machine:
        name, identity = self.boot.member, self._sealed().machine
        # A member that is to leave still has to answer the others until it has.
        last = self._me or Machine(name, "")
        declared = next((one for one in settings.members if one.name == name), last)
        if settings.topology is Topology.STABLE:
            me = dataclasses.replace(
                declared, storage_id=self.boot.options[options.DISK], id=identity
            )
        else:
            me = dataclasses.replace(declared, storage_id=identity, id=identity)
            if not me.host and self._me and is_local(self._me.address):
                me = self._me
            elif not me.host:
                me = next(one for one in self.machines(settings) if one.id == identity)
        if not me.host:
            raise PlatformError(f"vCenter and the settings have no address for {name} yet")
        self._me = me
        return me

    def machines(self, settings: Settings) -> list[Machine]:
        if settings.topology is Topology.STABLE:
            return list(settings.members)
        given = self.boot.options
        found = discovery.tagged(
            self._vcenter(), given[options.ENVIRONMENT], given[options.ROLE], given[options.FOLDER]
        )
        self._require_self([machine.id for machine in found])
        hosts = {member.name: member.host for member in settings.members}
        return [dataclasses.replace(one, host=hosts.get(one.name) or one.host) for one in found]

    def look_up(self, settings: Settings, storage_ids: Collection[str]) -> dict[str, Existence]:
        if settings.topology is Topology.STABLE:
            retired = self._kept(guestinfo.RETIRED).decode().split()
            return {
                storage_id: Existence.DESTROYED
                for storage_id in storage_ids
                if storage_id in retired
            }
        existing = discovery.identities(self._vcenter(), self.boot.options[options.FOLDER])
        self._require_self(existing)
        # A VM on a host that vCenter has lost may show no ID, and could be any of them.
        judged = [
            storage_id for storage_id in storage_ids if storage_id in existing or all(existing)
        ]
        return {
            storage_id: Existence.EXISTS if storage_id in existing else Existence.NOT_FOUND
            for storage_id in judged
        }

    def prepare(self, settings: Settings) -> None:
        if settings.topology is Topology.STABLE:
            devices = [_BY_UUID.format(self.boot.options[options.DISK])]
        else:
            devices = glob.glob(_BY_PLACE) or [_BY_PLACE]
            if len(devices) > 1:
                raise PlatformError(
                    f"the data disk could be {' or '.join(sorted(devices))}: "
                    "give this VM one SCSI controller"
                )
        disk.mount(devices, self.boot.disk)

    def publish(self, member: str, status: bytes) -> None:
        try:
            guestinfo.write(guestinfo.STATUS, status)
        finally:
            super().publish(member, status)

    def bundle(self, sha256: str) -> Iterator[bytes]:
        unpacker = bz2.BZ2Decompressor()
        for number in itertools.takewhile(lambda _: not unpacker.eof, itertools.count()):
            piece = guestinfo.read(guestinfo.AGENT.format(number))
            try:
                if not piece:
                    raise OSError("a piece is missing")
                yield unpacker.decompress(piece)
            except OSError as error:
                raise PlatformError(f"the agent in guestinfo cannot be read: {error}") from None

    def _secrets(self) -> Secrets:
        return self._sealed().secrets

    def _sealed(self, fresh: bool = False) -> Sealed:
        with self._lock:
            # A key or a password that has been changed must not wait for a change of settings.
            if self._opened is None or fresh or time.monotonic() - self._opened_at > _REREAD:
                certificate = self._recipient.certificate()
                if guestinfo.read(guestinfo.RECIPIENT) != certificate:
                    guestinfo.write(guestinfo.RECIPIENT, certificate)
                envelope = self._delivered(guestinfo.SEALED)
                if self._opened is None or self._opened[0] != envelope:
                    self._opened = (envelope, self._recipient.open(envelope))
                self._opened_at = time.monotonic()
            return self._opened[1]

    def _delivered(self, key: str) -> bytes:
        if not (value := self._kept(key)):
            raise PlatformError(f"{key} is not set yet: `pulumi up` delivers it")
        return value

    def _kept(self, key: str) -> bytes:
        """What was set while the VM ran can be lost when it powers off, so a copy is kept.

        It is put back, since Pulumi gives a new VM what it finds on the others.
        """
        what = key.rpartition(".")[2]
        copy = Path(self.boot.home, f"guestinfo.{what}")
        with self._lock:
            value = guestinfo.read(key)
            kept = copy.read_bytes() if copy.exists() else b""
            if value and value != kept:
                files.write(copy, value)
            elif kept and not value:
                guestinfo.write(key, kept)
        return value or kept

    def _vcenter(self) -> Session:
        with self._lock:
            login = self._sealed().vcenter
            if login is None:
                raise PlatformError("this VM has been given no vCenter account: set discovery")
            if self._session is None or self._session.login != login:
                self._session = Session(login)
            return self._session

    def _require_self(self, listed: Collection[str]) -> None:
        """vCenter hides what an account may not see, so a lost permission looks like no VMs."""
        if self._sealed().machine not in listed:
            raise PlatformError(
                "vCenter does not list this VM in the cluster's folder: check its folder, its "
                "tags, and the discovery account's permission"
            )
