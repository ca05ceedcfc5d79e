"""Keeps the project's viewers from reading the objects in the cluster's own bucket.

Google gives a new bucket a policy in which they may. Only that grant is removed: the provider's
own resources could only replace all who have the role, and so undo a grant of the user's.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pulumi import dynamic

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.net.gcp import Json, Rejected
from pulumi_etcd.gcp.calls import api
from pulumi_etcd.resources.provider import Props, Provider, Resource, fail

_ROLE, _VIEWERS = "roles/storage.legacyObjectReader", "projectViewer:"
_TRIES = 5


def bucket_policy(bucket: str, login: Mapping[str, Any]) -> Json:
    # Version 3 has the bindings with conditions, which a write would otherwise drop.
    query = {"optionsRequestedPolicyVersion": "3"}
    return api("storage", login).call("GET", f"storage/v1/b/{bucket}/iam", query)


class PrivacyProvider(Provider):
    def diff(self, _id: str, olds: Props, news: Props) -> dynamic.DiffResult:
        return dynamic.DiffResult(changes=olds["bucket"] != news["bucket"])

    def apply(self, olds: Props, news: Props) -> Props:
        bucket, login = news["bucket"], news.get("login") or {}
        try:
            if not any(_remove_viewers(bucket, login) for _ in range(_TRIES)):
                raise PlatformError("its IAM policy keeps changing")
        except PlatformError as error:
            fail(
                f"{news['owner']}: the project's viewers can still read the bucket {bucket} "
                f"({error}). Let Pulumi get and set its IAM policy, and run `pulumi up` again."
            )
        return dict(news)


def _remove_viewers(bucket: str, login: Mapping[str, Any]) -> bool:
    """Return False if somebody else changed the policy meanwhile."""
    policy = bucket_policy(bucket, login)
    bindings = []
    for binding in policy.get("bindings", ()):
        members = binding["members"]
        if binding["role"] == _ROLE:
            members = [member for member in members if not member.startswith(_VIEWERS)]
        bindings += [{**binding, "members": members}] if members else []
    if bindings != policy.get("bindings", []):
        try:
            changed = {**policy, "bindings": bindings}
            api("storage", login).call("PUT", f"storage/v1/b/{bucket}/iam", body=changed)
        except Rejected as refusal:
            if refusal.status not in (409, 412):
                raise
            return False
    return True


class Privacy(Resource):
    """It acts once, so a grant that the user makes later stays."""
