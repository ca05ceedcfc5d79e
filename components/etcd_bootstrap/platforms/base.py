"""What the agent asks of a platform.

Constructing a platform makes no network call. Only the machine's own platform is imported.

Methods are called from several threads, can be repeated safely, and raise `PlatformError` in
bounded time. They never turn a failure into an empty answer.
"""

from __future__ import annotations

import abc
import os
from collections.abc import Collection, Iterator, Sequence
from importlib import import_module
from pathlib import Path

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats.machine import Existence, Machine
from etcd_bootstrap.formats.settings import Boot, Keys, Settings
from etcd_bootstrap.formats.store_keys import AGENTS, SETTINGS, STATUSES
from etcd_bootstrap.stores.base import Store

_PLATFORMS = {
    "aws": ("aws.platform", "Aws"),
    "gcp": ("gcp.platform", "Gcp"),
    "local": ("local", "Local"),
    "static": ("static", "Static"),
    "vsphere": ("vsphere.platform", "VSphere"),
}


class Platform(abc.ABC):
    can_replace = False
    """Whether the platform supports `replace`."""
    publishes_elsewhere = False
    """Whether a status still reaches Pulumi while the store is down."""
    releases = ""
    """The official download source of etcd that the platform's machines most likely can reach."""
    poll = 15.0
    """Seconds between an idle agent's reads of its settings and the store."""

    def __init__(self, boot: Boot, store: Store | None) -> None:
        self.boot = boot
        self.store = store

    def settings(self) -> bytes:
        """Return the published `Settings` document."""
        stored = self.store.read(SETTINGS) if self.store else None
        if stored is None:
            raise PlatformError(f"the store has no {SETTINGS}: run `pulumi up`")
        return stored.data

    @abc.abstractmethod
    def keys(self, settings: Settings) -> Keys: ...

    @abc.abstractmethod
    def me(self, settings: Settings) -> Machine:
        """Return this machine, with its host and storage ID."""

    @abc.abstractmethod
    def machines(self, settings: Settings) -> list[Machine]:
        """Return the cluster's machines, including this one but not those that are terminated."""

    def look_up(self, settings: Settings, storage_ids: Collection[str]) -> dict[str, Existence]:
        """Return whether the storage with each ID exists. An ID is left out if that is unknown."""
        return {}

    def prepare(self, settings: Settings) -> None:
        """Take this member's address and disk, mount the disk and grow its filesystem.

        The agent calls this until it succeeds, then whenever the settings change, and every few
        minutes.
        """
        return

    def disk_ready(self) -> bool:
        """Return whether the expected disk is mounted.

        It is called often, so it uses no network.
        """
        return os.path.ismount(self.boot.disk)

    def listen_hosts(self, me: Machine) -> tuple[str, ...]:
        """Return the addresses on which etcd and the agent listen."""
        return ("0.0.0.0",)

    def register(self, settings: Settings, live: Sequence[Machine]) -> None:
        """Make DNS or the load balancer list exactly these machines. `live` is never empty."""
        return

    def replace(self, settings: Settings, machine: Machine) -> None:
        """Have this machine terminated, and a successor made from the current template."""
        raise PlatformError(f"{self.boot.platform} cannot replace a machine")

    def release(self, settings: Settings, machine: Machine) -> None:
        """Let an `elastic` group shrink by exactly this machine, whose member has left."""
        return

    def publish(self, member: str, status: bytes) -> None:
        """Put this agent's status where Pulumi can read it."""
        if self.store:
            self.store.write(f"{STATUSES}{member}.json", status)

    def bundle(self, sha256: str) -> Iterator[bytes]:
        """Yield the bytes of the agent bundle with this hash, which the settings name."""
        if self.store is None:
            raise PlatformError("there is no store from which to fetch the new agent")
        return self.store.download(f"{AGENTS}{sha256}.pyz")

    def open_store(self, url: str) -> Store:
        """Open a second store with this machine's credentials."""
        raise PlatformError(f"{self.boot.platform} has no credentials for {url}")

    def download(self, url: str) -> Iterator[bytes]:
        """Yield a file from a mirror that needs this platform's credentials (s3:// or gs://)."""
        raise PlatformError(f"{self.boot.platform} cannot read {url}: use an https:// mirror")


def read_file(path: Path, fix: str) -> bytes:
    """Return the file's content. If it is unreadable or empty, raise with the advice `fix`."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise PlatformError(f"cannot read {path} ({error.strerror}): {fix}") from None
    if not content.strip():
        raise PlatformError(f"{path} is empty: {fix}")
    return content


def connect(boot: Boot) -> Platform:
    module, name = _PLATFORMS[boot.platform]
    platform: Platform = getattr(import_module(f"{__package__}.{module}"), name)(boot)
    return platform
