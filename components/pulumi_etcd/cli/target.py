"""One cluster, as the operator reaches it: through its store, never through its members."""

from __future__ import annotations

import contextlib
import functools
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from etcd_bootstrap.archive import listing
from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.errors import AgentError, FormatError, NewerFormat, PlatformError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.flaw import Flaw
from etcd_bootstrap.formats.machine import Ports
from etcd_bootstrap.formats.orders import Orders
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.settings import Settings
from etcd_bootstrap.formats.status import STALE, Status, furthest
from etcd_bootstrap.formats.store_keys import BACKUPS, ORDERS, RECORD, SETTINGS
from etcd_bootstrap.stores.base import Store
from etcd_bootstrap.stores.directory import DirectoryStore
from etcd_bootstrap.stores.statuses import read_statuses
from pulumi_etcd.cli.display import say
from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.resources.agent_clock import AgentClock, is_recent
from pulumi_etcd.resources.statuses import StoreReader, read_with_clock
from pulumi_etcd.store import age, logins
from pulumi_etcd.store.urls import open_store

T = TypeVar("T")
_REMEDIES = {
    RECORD: "A quorum writes it anew, and so does `pulumi-etcd restore`",
    ORDERS: "Any order, such as `pulumi-etcd resume`, writes it anew",
    SETTINGS: "`pulumi up` writes it anew",
}
"""How to get each document written again when it cannot be parsed."""


@dataclass(frozen=True)
class Target:
    name: str
    address: Mapping[str, Any] = field(repr=False)
    """Where its statuses are: a store's `url`, or on vSphere a `folder` and a login."""
    platform: str = ""
    stack: str = ""
    outputs: Mapping[str, Any] = field(default_factory=dict, repr=False)
    lineage: str = ""
    """Selects one cluster's backups, when the store given to `--store` holds those of several."""
    identities: Callable[[], Sequence[str]] = field(default=tuple, repr=False)
    """Gives the encryption keys. It is called only once an object needs one."""
    _warned: set[str] = field(default_factory=set, init=False, repr=False, compare=False)
    _clock: AgentClock = field(default_factory=AgentClock, init=False, repr=False, compare=False)

    @property
    def command(self) -> str:
        """The `pulumi-etcd` command line, with the options that select this cluster."""
        where = ("-s", self.stack, "-c", self.name) if self.stack else ("--store", self.store_url)
        return shlex.join(("pulumi-etcd", *where))

    @property
    def store_url(self) -> str:
        return str(self.outputs.get("store_url") or self.address.get("url") or "")

    @functools.cached_property
    def login(self) -> Mapping[str, Any]:
        """The login of the stack's cloud provider, or an empty one if it does not work here.

        Its keys may have expired, or its role may be one that only CI can assume. With an empty
        login, the credentials come from the environment.
        """
        if self.address.keys() & {*logins.AWS, *logins.GCP}:
            with contextlib.suppress(PlatformError):
                open_store(self.store_url, self.address).read(SETTINGS)
                return self.address
        return {}

    @functools.cached_property
    def store(self) -> Store:
        hint = "To give its agents an order, run `etcd-bootstrap order` on one of its machines"
        if not self.store_url:
            raise CommandError(f"{self.name} has no store, and so no backups. {hint}")
        store = open_store(self.store_url, self.login)
        # A folder of the same name on this computer would take orders that nobody reads.
        on_a_share = self.platform not in ("", "local")
        if isinstance(store, DirectoryStore) and on_a_share and not (store.path / RECORD).exists():
            raise CommandError(
                f"the store of {self.name} is not mounted here, at {store.path}. {hint}"
            )
        return store

    @functools.cached_property
    def archive(self) -> Archive:
        remedy = "give a file that has it with --key-file"
        return Archive(
            self.store, age.keyring(functools.cache(self.identities), self.store, remedy)
        )

    def statuses(self) -> list[Status]:
        """Return every published status, however old."""
        if "folder" in self.address:
            from pulumi_etcd.vsphere.statuses import GuestinfoReader

            return read_with_clock(GuestinfoReader(), self.address, self._clock)
        if not self.store_url:
            raise CommandError(
                "with no store, each agent's status is only on its own machine: "
                f"read http://MACHINE:{Ports().health}/status"
            )
        return read_with_clock(StoreReader(), {**self.login, "url": self.store_url}, self._clock)

    def now(self) -> float:
        """Return the time by the agents' clock, or by this computer's if theirs is unknown."""
        return self._calibrated_clock.now()

    def clock_warning(self) -> str:
        """Return a clause on how this computer's clock differs from the agents', or ""."""
        return self._calibrated_clock.warning()

    @functools.cached_property
    def _calibrated_clock(self) -> AgentClock:
        """The clock, which learns from each read of the statuses. Tries a read if it had none."""
        if not self._clock.has_observed:
            with contextlib.suppress(AgentError, CommandError, OSError):
                self.statuses()
        return self._clock

    def record(self) -> Record | None:
        return self.load(Record, RECORD)

    def catalog(self) -> Catalog:
        """List the snapshots, chunks and checkpoints that the store holds now."""
        return self.catalog_for(self.record())

    def catalog_with_findings(self) -> Catalog:
        """Return `catalog()` with the damage and the revisions that the statuses report.

        The statuses are read first, so they are no newer than the listing.
        """
        statuses = read_statuses(self.store)
        return with_status_reports(self.catalog(), statuses, statuses)

    def catalog_for(self, record: Record | None) -> Catalog:
        """Return `catalog()`, for a caller that has just read the record."""
        return listing.read(self.store, record, self.lineage)

    def orders(self) -> Orders:
        return self.load(Orders, ORDERS) or Orders()

    def load(self, kind: type[T], key: str) -> T | None:
        """Read a document from the store. Return None if it is missing or cannot be parsed.

        The agents also treat a garbled document as lost. An error here would block the very
        commands that repair it.
        """
        stored = self.store.read(key)
        try:
            return documents.load(kind, stored.data) if stored else None
        except NewerFormat:
            raise
        except FormatError as error:
            if key not in self._warned:
                self._warned.add(key)
                say(f"Warning: {key} is ignored, since {error}. {_REMEDIES[key]}.")
            return None


def fresh(statuses: list[Status], now: float) -> list[Status]:
    """Return the recent statuses, leaving out those of members that were removed.

    A terminated machine's last status still says that it serves, so a status that says so counts
    only if its member is a voter.
    """
    listed = voters([status for status in statuses if status.time - now < STALE])
    return [s for s in statuses if is_recent(s, now) and (s.name in listed or not s.serving)]


def with_status_reports(
    catalog: Catalog, current: Iterable[Status], every: Iterable[Status]
) -> Catalog:
    """Return the catalog with what the statuses add to it.

    The `current` statuses say which backups are damaged. Those in `every`, however old, say which
    revision the cluster reached.
    """
    damaged = {key for status in current for key in status.damaged_backups}
    reached = filter(None, (furthest(status) for status in every if status.generation))
    return catalog.with_findings((Flaw(key, f"{key} is damaged") for key in damaged), reached)


def voters(statuses: list[Status]) -> tuple[str, ...]:
    """Return the voters' names, as the newest status of a serving member lists them."""
    latest = max((s for s in statuses if s.serving), key=lambda s: s.time, default=None)
    return latest.voters if latest else ()


def at_store(url: str) -> Target:
    """Find a cluster by its store's URL alone, for when Pulumi's state is out of reach."""
    if "://" not in url:
        raise CommandError(f"--store takes a file://, s3:// or gs:// URL, not {url}")
    url, _, lineage = url.partition("#")
    unnamed = Target("etcd", {"url": url}, lineage=lineage)
    if settings := unnamed.load(Settings, SETTINGS):
        return Target(settings.cluster, unnamed.address, lineage=lineage)
    if not (unnamed.store.read(RECORD) or unnamed.store.entries(BACKUPS)):
        raise CommandError(f"{url} is not a cluster's store: it has no record and no backups")
    return unnamed
