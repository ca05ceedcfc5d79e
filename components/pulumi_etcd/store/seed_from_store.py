"""A `seed` that is a store's URL: its newest data is rebuilt here, and put in the new store.

That way the source is read only once, with the operator's credentials, and may be in any cloud.
"""

from __future__ import annotations

import tempfile
from pathlib import Path

import pulumi

from etcd_bootstrap.archive import listing, restoring
from etcd_bootstrap.archive.plans import NEWEST
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.etcd.files import contents, snapshot
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.settings import Downloads
from etcd_bootstrap.formats.store_keys import FOUNDED, RECORD
from etcd_bootstrap.rules.model.prose import moment
from etcd_bootstrap.stores.base import Store
from etcd_bootstrap.stores.directory import DirectoryStore
from pulumi_etcd.arguments import seed
from pulumi_etcd.arguments.spec import Spec
from pulumi_etcd.resources import kinds, seeding
from pulumi_etcd.resources.provider import Props, Provider, Resource, fail
from pulumi_etcd.resources.statuses import StatusSource
from pulumi_etcd.store import binaries
from pulumi_etcd.store.urls import open_store


class SeedFromStoreProvider(Provider):
    def apply(self, olds: Props, news: Props) -> Props:
        try:
            store: Store = kinds.load(news["reader"]["kind"]).open(news["address"])
            if isinstance(store, DirectoryStore):
                store.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                store.path.mkdir(mode=0o700, exist_ok=True)
            record = _record(store)
            formed = store.read(FOUNDED) or (record and record.generation)
            found = {} if formed else _copy_seed(news, store)
            return {**news, "remark": "", "incomplete": False, "users": [], **found}
        except (AgentError, OSError, ValueError) as error:
            fail(f"{news['owner']}: seed cannot be taken from {news['url']}: {error}.")


def _record(store: Store) -> Record | None:
    stored = store.read(RECORD)
    return documents.load(Record, stored.data) if stored else None


def _copy_seed(props: Props, store: Store) -> Props:
    """Rebuild the source's newest data, and upload it as the seed.

    Returns the outputs of `SeedFromStore`.
    """
    url, _, lineage = props["url"].partition("#")
    source = open_store(url, props["address"])
    tools = binaries.replayers(Downloads(props["mirror"], props["checksums"]))
    with tempfile.TemporaryDirectory(prefix="pulumi-etcd-") as folder:
        file = Path(folder, "newest.db")
        catalog = listing.read(source, _record(source), lineage)
        made = restoring.make(catalog, NEWEST, source, tools, file)
        if refusal := snapshot.too_new(file, props["version"]):
            raise ValueError(f"{refusal}: raise version")
        file, _, had_auth = seed.prepare(file, Path(folder), props["auth"] == "off")
        if had_auth and props["auth"] == "undecided":
            raise ValueError(seeding.AUTH_UNDECIDED.removesuffix("."))
        store.upload(props["object"], snapshot.of_database(file))
        users = contents.user_names(file)
    point = f"revision {made.done.point.revision}, as of {moment(made.done.point.time)}"
    remark = f"{point}, without the log's end: {made.lacking}" if made.lacking else point
    return {"remark": remark, "incomplete": bool(made.lacking), "users": users}


class SeedFromStore(Resource):
    remark: pulumi.Output[str | None]
    """Describes the data that the cluster starts from. Empty if it had been created before."""
    incomplete: pulumi.Output[bool | None]
    """Whether that data lacks the end of the source's log."""
    users: pulumi.Output[list[str] | None]

    def __init__(
        self,
        spec: Spec,
        version: pulumi.Input[str],
        store: StatusSource,
        opts: pulumi.ResourceOptions,
    ) -> None:
        assert spec.seed_store
        origin = spec.seed_store
        name = f"{spec.name}-sowing"
        if origin.auth_off:
            auth = "off"
        elif spec.auth is None:
            auth = "undecided"
        else:
            auth = "declared"
        inputs = {
            "name": name,
            "owner": spec.owner,
            "url": origin.url,
            "object": origin.key,
            "auth": auth,
            "version": version,
            "mirror": spec.mirror,
            "checksums": spec.checksums,
            **store.inputs,
            "remark": None,
            "incomplete": None,
            "users": None,
        }
        super().__init__(SeedFromStoreProvider(), name, inputs, opts)
        outcome = pulumi.Output.all(self.remark, self.incomplete)
        outcome.apply(lambda both: self._log_remark(spec, both[0] or "", bool(both[1])))
        self.users.apply(lambda users: seeding.warn_of_users(spec, users or (), self))

    def _log_remark(self, spec: Spec, remark: str, incomplete: bool) -> None:
        if remark and not pulumi.runtime.is_dry_run():
            say = pulumi.log.warn if incomplete else pulumi.log.info
            say(f"{spec.owner}: the seed is {remark}.", self)
