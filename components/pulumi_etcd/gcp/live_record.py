"""The round-robin record. The agents make it, so Pulumi has only to take it away."""

from __future__ import annotations

import sys

from pulumi import dynamic

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.net.gcp import Rejected
from pulumi_etcd.gcp.calls import api
from pulumi_etcd.resources.provider import Props, Provider, Resource


class LiveRecordProvider(Provider):
    """A declared record would clash with the one that a running cluster has."""

    def diff(self, _id: str, olds: Props, news: Props) -> dynamic.DiffResult:
        moved = [key for key in ("zone", "record") if olds[key] != news[key]]
        return dynamic.DiffResult(bool(moved) or olds.get("login") != news.get("login"), moved)

    def delete(self, _id: str, props: Props) -> None:
        path = f"dns/v1/{props['zone']}/rrsets/{props['record'].rstrip('.')}./A"
        try:
            dns = api("dns", props.get("login") or {})
            dns.send("DELETE", dns.url(path))
        except PlatformError as error:
            # The login is as old as the last `up`, and must not stop a `destroy`.
            if not (isinstance(error, Rejected) and error.status == 404):
                print(f"Delete the record {props['record']} yourself: {error}", file=sys.stderr)


class LiveRecord(Resource):
    """Deletes the record when the cluster, or its `registration: dns`, goes."""
