"""The checks of a store that `pulumi-etcd doctor` makes alike on every platform."""

from __future__ import annotations

from etcd_bootstrap.stores.base import Store
from pulumi_etcd.cluster.examination import Caution, Facts, known
from pulumi_etcd.cluster.store_rights import KEPT_DAYS
from pulumi_etcd.resources.statuses import StoreReader
from pulumi_etcd.store import expiry


def old_versions_in_cloud(facts: Facts) -> str:
    if facts["own_bucket"]:
        return f"they expire after {KEPT_DAYS} days"
    return old_versions(StoreReader().open({**facts, "url": known(facts, "store_url")[0]}))


def old_versions(store: Store) -> str:
    if rule := expiry.missing_rule(store):
        raise Caution(
            "the bucket keeps something of every deleted object for ever, and a busy cluster "
            f"deletes 170,000 a day: add a lifecycle rule that {rule}. Keep versions for "
            f"{KEPT_DAYS} days, so that deleted backups can be recovered"
        )
    return "the bucket does not keep them for ever"
