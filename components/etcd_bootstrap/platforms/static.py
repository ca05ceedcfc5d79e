"""Machines that Pulumi did not make. They come from a list, or from the user's SRV records."""

from __future__ import annotations

import dataclasses
import hmac
from pathlib import Path

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.settings import Settings
from etcd_bootstrap.platforms import disk, srv
from etcd_bootstrap.platforms.base import read_file
from etcd_bootstrap.platforms.self_hosted import Secrets, SelfHosted

SECRETS = "secrets"
"""The key, in `Boot.options`, of the path of the `Secrets` document that the user delivers."""
SETTINGS = "settings"
"""The same for the path of the settings. Without it, they come from the store."""
DEVICE = "device"
"""The same for the data disk's device. Without it, the user mounts the disk."""

MACHINE_ID = Path("/etc/machine-id")


class Static(SelfHosted):
    _me: Machine | None = None

    def settings(self) -> bytes:
        if SETTINGS not in self.boot.options:
            return super().settings()
        # Members compare their settings byte for byte, and a copy may have gained a newline.
        return read_file(
            Path(self.boot.options[SETTINGS]), "copy the `settings` output there"
        ).strip()

    def me(self, settings: Settings) -> Machine:
        listed = self.machines(settings)
        if self.boot.member:
            # A member that the settings no longer list must answer the others until it has left.
            me = next((m for m in listed if m.name == self.boot.member), self._me)
        else:
            me = srv.find_self(listed)
        if me is None:
            raise PlatformError(f"{self.boot.member} is not among the cluster's members")
        self._me = me
        # The storage ID is a hash of the machine ID and the member's name. Machines from one image
        # may share a machine ID, and the ID itself is meant to be kept private.
        machine_id = read_file(MACHINE_ID, "run `systemd-machine-id-setup`").strip()
        storage_id = hmac.digest(machine_id, f"pulumi-etcd {me.name}".encode(), "sha256").hex()[:32]
        return dataclasses.replace(me, storage_id=storage_id)

    def machines(self, settings: Settings) -> list[Machine]:
        if settings.members and all(member.host for member in settings.members):
            return list(settings.members)
        if not settings.srv:
            raise PlatformError("the settings give neither the members' hosts nor an SRV name")
        return srv.machines(settings.srv)

    def prepare(self, settings: Settings) -> None:
        if DEVICE in self.boot.options:
            disk.mount([self.boot.options[DEVICE]], self.boot.disk)
        elif not self.disk_ready():
            raise PlatformError(f"nothing is mounted on {self.boot.disk}: mount the data disk")

    def _secrets(self) -> Secrets:
        path = Path(self.boot.options[SECRETS])
        document = read_file(path, "copy this member's `secrets` output there")
        if path.stat().st_mode & 0o077:
            raise PlatformError(f"other users can read {path}: run `chmod 600` on it")
        return documents.load(Secrets, document)
