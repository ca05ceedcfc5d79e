"""The round-robin record. The agents make it, so Pulumi only has to delete it."""

from __future__ import annotations

import sys

from pulumi import dynamic

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.net.gcp import Rejected
from pulumi_etcd.gcp.calls import api
from pulumi_etcd.resources.provider import Props, Provider, Resource


class LiveRecordProvider(Provider):
    """Creates nothing: a `RecordSet` would clash with the record that the agents have made."""

    def diff(self, _id: str, olds: Props, news: Props) -> dynamic.DiffResult:
        moved = [key for key in ("zone", "record") if olds[key] != news[key]]
        return dynamic.DiffResult(bool(moved) or olds.get("login") != news.get("login"), moved)

    def delete(self, _id: str, props: Props) -> None:
        path = f"dns/v1/{props['zone']}/rrsets/{props['record'].rstrip('.')}./A"
        try:
            dns = api("dns", props.get("login") or {})
            dns.send("DELETE", dns.url(path))
        except PlatformError as error:
            # The stored login dates from the last `up` and may have expired. That must not stop a
            # `destroy`.
            if not (isinstance(error, Rejected) and error.status == 404):
                print(f"Delete the record {props['record']} yourself: {error}", file=sys.stderr)


class LiveRecord(Resource):
    """Deletes the record when the cluster is destroyed, or `registration` is no longer `dns`."""
