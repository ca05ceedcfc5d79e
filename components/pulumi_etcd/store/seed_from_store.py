"""A `seed` that is read or encrypted on the operator's computer, during `pulumi up`.

A store's newest data is rebuilt here, and put in the new store. That way the source is read only
once, with the operator's credentials, and may be in any cloud. A file comes this way too if the
cluster has encryption keys, since those are not known any sooner.
"""

from __future__ import annotations

import posixpath
import tempfile
from pathlib import Path

import pulumi

from etcd_bootstrap.archive import listing, restoring
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.archive.plans import NEWEST
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.etcd.files import contents, snapshot
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.settings import Downloads
from etcd_bootstrap.formats.store_keys import FOUNDED, RECORD
from etcd_bootstrap.rules.model.prose import moment
from etcd_bootstrap.stores.base import Store
from pulumi_etcd.arguments import seed
from pulumi_etcd.arguments.spec import Spec
from pulumi_etcd.resources import seeding
from pulumi_etcd.resources.provider import Props, Provider, Resource, fail
from pulumi_etcd.resources.statuses import StatusSource, store_to_write
from pulumi_etcd.store import age, binaries
from pulumi_etcd.store.urls import open_store


class SeedFromStoreProvider(Provider):
    def apply(self, olds: Props, news: Props) -> Props:
        try:
            store = store_to_write(news)
            record = _record(store)
            formed = store.read(FOUNDED) or (record and record.generation)
            found = {} if formed else _copy_seed(news, store)
            return {**news, "remark": "", "incomplete": False, "users": [], **found}
        except (AgentError, OSError, ValueError) as error:
            source = news.get("url") or news["file"]
            fail(f"{news['owner']}: seed cannot be taken from {source}: {error}.")


def _record(store: Store) -> Record | None:
    stored = store.read(RECORD)
    return documents.load(Record, stored.data) if stored else None


def _copy_seed(props: Props, store: Store) -> Props:
    """Put the seed in the store, and return the outputs of `SeedFromStore`."""
    remedy = "add it to backups.encryption_keys"
    target = Archive(store, age.keyring(lambda: props.get("keys", ()), store, remedy))
    with tempfile.TemporaryDirectory(prefix="pulumi-etcd-") as name:
        folder, outputs = Path(name), {}
        if "url" in props:
            file = folder / "newest.db"
            outputs = _rebuild_newest(props, target, file)
        else:
            file = seed.decrypted(Path(props["file"]), target.keyring, folder)
        file, _, had_auth = seed.prepare(file, folder, props["auth"] == "off")
        if refusal := snapshot.too_new(file, props["version"]):
            raise ValueError(f"{refusal}: raise version")
        if had_auth and props["auth"] == "undecided":
            raise ValueError(seeding.AUTH_UNDECIDED.removesuffix("."))
        target.write(props["object"], snapshot.of_database(file))
        return {**outputs, "users": contents.user_names(file)}


def _rebuild_newest(props: Props, target: Archive, file: Path) -> Props:
    """Write the source store's newest data to `file`, and return the outputs that describe it."""
    url, _, lineage = props["url"].partition("#")
    source = open_store(url, props["address"])
    tools = binaries.replayers(Downloads(props["mirror"], props["checksums"]))
    catalog = listing.read(source, _record(source), lineage)
    made = restoring.make(catalog, NEWEST, Archive(source, target.keyring), tools, file)
    point = f"revision {made.done.point.revision}, as of {moment(made.done.point.time)}"
    remark = f"{point}, without the log's end: {made.lacking}" if made.lacking else point
    return {"remark": remark, "incomplete": bool(made.lacking)}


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
        origin = spec.deferred_seed or spec.seed
        assert origin
        source = origin.given if isinstance(origin, seed.Seed) else origin.source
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
            # A file's path is relative, so that another checkout previews no change.
            **({"url": source} if isinstance(source, str) else {"file": posixpath.relpath(source)}),
            **({"keys": spec.backup_secrets.encryption_keys} if spec.encrypts else {}),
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
        if spec.deferred_seed:  # The guard has read any other, and has warned.
            self.users.apply(lambda users: seeding.warn_of_users(spec, users or (), self))

    def _log_remark(self, spec: Spec, remark: str, incomplete: bool) -> None:
        if remark and not pulumi.runtime.is_dry_run():
            say = pulumi.log.warn if incomplete else pulumi.log.info
            say(f"{spec.owner}: the seed is {remark}.", self)
