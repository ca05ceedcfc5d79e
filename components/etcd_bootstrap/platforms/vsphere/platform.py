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

_REREAD_AFTER = 30.0
"""Seconds after which the sealed secrets are read from guestinfo again."""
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
        """The last envelope that was decrypted, and what it held."""
        self._opened_at = 0.0
        self._session: Session | None = None
        self._me: Machine | None = None

    def settings(self) -> bytes:
        # These two reads are for their effects: they publish this VM's certificate, and keep the
        # local copies and guestinfo in step.
        self._sealed()
        self._read_with_copy(guestinfo.RETIRED)
        return self._read_required(guestinfo.SETTINGS)

    def keys(self, settings: Settings) -> Keys:
        return self._sealed(fresh=True).secrets.keys

    def me(self, settings: Settings) -> Machine:
        name, vm_id = self.boot.member, self._sealed().machine
        # A member that the settings no longer list must answer the others until it has left.
        last = self._me or Machine(name, "")
        declared = next((m for m in settings.members if m.name == name), last)
        if settings.topology is Topology.STABLE:
            me = dataclasses.replace(declared, storage_id=self.boot.options[options.DISK], id=vm_id)
        else:
            me = dataclasses.replace(declared, storage_id=vm_id, id=vm_id)
            if not me.host and self._me and is_local(self._me.address):
                me = self._me
            elif not me.host:
                me = next(m for m in self.machines(settings) if m.id == vm_id)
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
        return [dataclasses.replace(m, host=hosts.get(m.name) or m.host) for m in found]

    def look_up(self, settings: Settings, storage_ids: Collection[str]) -> dict[str, Existence]:
        if settings.topology is Topology.STABLE:
            retired = self._read_with_copy(guestinfo.RETIRED).decode().split()
            return {
                storage_id: Existence.DESTROYED
                for storage_id in storage_ids
                if storage_id in retired
            }
        existing = discovery.identities(self._vcenter(), self.boot.options[options.FOLDER])
        self._require_self(existing)
        found = {}
        for storage_id in storage_ids:
            if storage_id in existing:
                found[storage_id] = Existence.EXISTS
            # A VM on a host that vCenter has lost may show no ID, and could be any missing one.
            elif all(existing):
                found[storage_id] = Existence.NOT_FOUND
        return found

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
        """Return the decrypted secrets. Before reading them, publish this VM's certificate."""
        with self._lock:
            # They are reread regularly, so that a new key or password needs no change of the
            # settings.
            if self._opened is None or fresh or time.monotonic() - self._opened_at > _REREAD_AFTER:
                certificate = self._recipient.certificate()
                if guestinfo.read(guestinfo.RECIPIENT) != certificate:
                    guestinfo.write(guestinfo.RECIPIENT, certificate)
                envelope = self._read_required(guestinfo.SEALED)
                if self._opened is None or self._opened[0] != envelope:
                    self._opened = (envelope, self._recipient.open(envelope))
                self._opened_at = time.monotonic()
            return self._opened[1]

    def _read_required(self, key: str) -> bytes:
        if not (value := self._read_with_copy(key)):
            raise PlatformError(f"{key} is not set yet: `pulumi up` delivers it")
        return value

    def _read_with_copy(self, key: str) -> bytes:
        """Return a guestinfo value, or the copy on disk if guestinfo has lost it.

        A value that was set while the VM ran can be lost when it powers off. It is then written
        back to guestinfo too, since Pulumi gives a new VM the values that it finds on the others.
        """
        what = key.rpartition(".")[2]
        copy = Path(self.boot.home, f"guestinfo.{what}")
        with self._lock:
            value = guestinfo.read(key)
            saved = copy.read_bytes() if copy.exists() else b""
            if value and value != saved:
                files.write(copy, value)
            elif saved and not value:
                guestinfo.write(key, saved)
        return value or saved

    def _vcenter(self) -> Session:
        with self._lock:
            login = self._sealed().vcenter
            if login is None:
                raise PlatformError("this VM has been given no vCenter account: set discovery")
            if self._session is None or self._session.login != login:
                self._session = Session(login)
            return self._session

    def _require_self(self, listed: Collection[str]) -> None:
        """Raise unless the listing has this VM.

        vCenter hides what an account may not see, so a lost permission looks like an empty folder.
        """
        if self._sealed().machine not in listed:
            raise PlatformError(
                "vCenter does not list this VM in the cluster's folder: check its folder, its "
                "tags, and the discovery account's permission"
            )
