"""Whether a bucket of the user's own ever lets go of what the agents delete.

A busy cluster deletes two chunks of its log a second. A bucket that keeps every version grows in
cost, and lists ever more slowly.
"""

from __future__ import annotations

from xml.etree.ElementTree import Element

from etcd_bootstrap.formats.store_keys import LOG
from etcd_bootstrap.net import aws
from etcd_bootstrap.net.gcp import Json
from etcd_bootstrap.stores.base import Store
from etcd_bootstrap.stores.gcs import GcsStore
from etcd_bootstrap.stores.s3 import S3Store

_GCS_CONDITIONS = {"age", "daysSinceNoncurrentTime", "isLive", "matchesPrefix"}
"""The conditions that every deleted object comes to meet. `numNewerVersions` is not one, since a
chunk has only one version."""


def missing_rule(store: Store) -> str:
    """Return the lifecycle rule that the bucket needs, in words, or "" if it needs none."""
    if isinstance(store, S3Store):
        return _missing_in_s3(store)
    return _missing_in_gcs(store) if isinstance(store, GcsStore) else ""


def _missing_in_s3(store: S3Store) -> str:
    versioning = store.listing("GetBucketVersioning", {"versioning": ""}, "VersioningConfiguration")
    if not versioning.findtext("Status"):  # A suspended bucket still makes delete markers.
        return ""
    rules = [rule for rule in _s3_rules(store) if _covers(rule, store.prefix + LOG)]
    # A rule that expires current objects by age removes the markers too.
    markers = "Expiration[ExpiredObjectDeleteMarker='true']", "Expiration/Days"
    lacking = {
        "expires noncurrent versions": not any(map(_expires_every_version, rules)),
        "removes expired delete markers": all(r.find(m) is None for r in rules for m in markers),
    }
    return " and ".join(what for what, lacks in lacking.items() if lacks)


def _s3_rules(store: S3Store) -> list[Element]:
    try:
        action, root = "GetLifecycleConfiguration", "LifecycleConfiguration"
        return store.listing(action, {"lifecycle": ""}, root).findall("Rule")
    except aws.Rejected as error:
        if error.code != "NoSuchLifecycleConfiguration":
            raise
        return []


def _covers(rule: Element, folder: str) -> bool:
    """Whether the rule applies to every object in the folder, whatever its tags and size."""
    filters = {part.tag for part in rule.iterfind("Filter//*")} - {"And", "Prefix"}
    applies = folder.startswith(rule.findtext(".//Prefix", ""))
    return rule.findtext("Status") == "Enabled" and applies and not filters


def _expires_every_version(rule: Element) -> bool:
    days = rule.findtext("NoncurrentVersionExpiration/NoncurrentDays")
    spared = rule.findtext("NoncurrentVersionExpiration/NewerNoncurrentVersions")
    return bool(days) and not int(spared or 0)


def _missing_in_gcs(store: GcsStore) -> str:
    bucket = store.api.call("GET", store.objects.removesuffix("/o"))
    if not bucket.get("versioning", {}).get("enabled"):
        return ""
    rules = bucket.get("lifecycle", {}).get("rule", ())
    expires = any(_deletes_old_versions(rule, store.prefix + LOG) for rule in rules)
    return "" if expires else "deletes noncurrent versions"


def _deletes_old_versions(rule: Json, folder: str) -> bool:
    condition = rule["condition"]
    return (
        rule["action"]["type"] == "Delete"
        and condition.keys() <= _GCS_CONDITIONS
        and not condition.get("isLive")
        and folder.startswith(tuple(condition.get("matchesPrefix", [""])))
    )
