"""The store: a bucket, and what Pulumi puts in it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pulumi
import pulumi_gcp as gcp

from etcd_bootstrap.formats.store_keys import SETTINGS, STATUSES
from etcd_bootstrap.platforms.gcp import options
from pulumi_etcd.cluster.parts import HOLDS_STORE
from pulumi_etcd.cluster.provider_settings import provider_settings
from pulumi_etcd.cluster.scope import Scope
from pulumi_etcd.cluster.store_rights import KEPT_DAYS
from pulumi_etcd.gcp.privacy import Privacy, PrivacyProvider
from pulumi_etcd.gcp.spec import GcpSpec
from pulumi_etcd.resources.guard import Fixed
from pulumi_etcd.resources.provider import NOTHING_TO_DELETE
from pulumi_etcd.resources.statuses import StatusSource, StoreReader
from pulumi_etcd.store import logins
from pulumi_etcd.userdata import bundle


class Storage:
    def __init__(self, scope: Scope, spec: GcpSpec, region: pulumi.Output[str]) -> None:
        self._scope, self._spec = scope, spec
        self.login = provider_settings(scope.parent, "gcp", logins.GCP)
        if spec.bucket is not None:
            place = pulumi.Output.concat(spec.bucket, "/", spec.bucket_prefix or scope.cluster_id)
        else:
            bucket, name = _bucket(scope, spec, region).name, f"{scope.name}-privacy"
            inputs = {"name": name, "owner": scope.owner, "bucket": bucket, **self.login}
            private = Privacy(
                PrivacyProvider(), name, inputs, scope.child().merge(NOTHING_TO_DELETE)
            )
            # Whatever writes to the bucket, or changes its policy, waits until it is private.
            place = pulumi.Output.all(bucket, private.urn).apply(lambda both: str(both[0]))
        self._place = place.apply(lambda text: f"{text}/".split("/", 1))
        """The bucket's name, and the folder with its final slash if there is one."""
        self.url = pulumi.Output.concat("gs://", place)
        self.statuses = StatusSource(StoreReader(), {"url": self.url, **self.login})
        self.fixed = {
            "bucket": Fixed(spec.bucket, HOLDS_STORE),
            "bucket_prefix": Fixed(spec.bucket_prefix, HOLDS_STORE),
            "kms_key": Fixed(spec.kms_key),
        }
        agent = bundle.agent()
        key = options.bundle_key(agent.sha256)
        # It is retained: a machine launched just before an upgrade still asks for the old agent.
        self.agent = self._object("agent", key, retain=True, content=agent.packed)
        """The object that a machine fetches at its first boot."""

    def publish(
        self, settings: pulumi.Input[str], after: Sequence[pulumi.Resource]
    ) -> pulumi.Resource:
        """Upload any seed, and then the settings, which name the seed and the agent."""
        needed = [self.agent]
        seed = self._spec.shared.plain_seed
        if seed:
            needed.append(self._object("seed", seed.key, source=pulumi.FileAsset(str(seed.file))))
        return self._object("settings", SETTINGS, [*after, *needed], content=settings)

    def _object(
        self,
        what: str,
        key: str,
        after: Sequence[pulumi.Resource] = (),
        retain: bool = False,
        **body: Any,
    ) -> pulumi.Resource:
        return gcp.storage.BucketObject(
            f"{self._scope.name}-{what}",
            bucket=self._place[0],
            name=pulumi.Output.concat(self._place[1], key),
            **body,
            opts=self._scope.child(*after, retain_on_delete=retain),
        )


def _bucket(scope: Scope, spec: GcpSpec, region: pulumi.Output[str]) -> gcp.storage.Bucket:
    kms_key, protect = spec.kms_key, spec.machines.deletion_protection
    # Versioning is off, but if it was ever turned on, the bucket has old versions to expire.
    expired: list[Any] = [
        {"days_since_noncurrent_time": KEPT_DAYS},
        {"days_since_noncurrent_time": 1, "matches_prefixes": [STATUSES]},
    ]
    return gcp.storage.Bucket(
        scope.name,
        name=pulumi.Output.concat("etcd-", scope.cluster_id),
        location=region,
        uniform_bucket_level_access=True,
        public_access_prevention="enforced",
        # Soft delete protects better than versioning: whoever may delete an object may delete its
        # versions too, but cannot remove a soft-deleted object.
        soft_delete_policy={"retention_duration_seconds": KEPT_DAYS * 86400},
        versioning={"enabled": False},
        lifecycle_rules=[{"action": {"type": "Delete"}, "condition": when} for when in expired],
        encryption={"default_kms_key_name": kms_key} if kms_key is not None else None,
        force_destroy=not protect,
        labels=scope.tags,
        # A new region must not replace the bucket. The guard refuses that change, but it reads this
        # bucket, and so runs only after the bucket would have been replaced.
        opts=scope.child(retain_on_delete=protect, ignore_changes=["location"]),
    )
