"""Parsers for the names of things in Google Cloud, in the forms that people paste."""

from __future__ import annotations

import re

from pulumi_etcd.arguments import values
from pulumi_etcd.arguments.reader import Parser

_NAME = r"[a-z][a-z0-9-]*"
_PROJECT = r"projects/[\w.:-]+"
_BUCKET = r"[a-z0-9][a-z0-9._-]{2,221}"


def _matching(pattern: str, form: str, start: str = "") -> Parser[str]:
    """Return a parser for `pattern` that first drops the optional prefix `start`."""
    return values.matching(pattern, form, lambda text: re.sub(f"^{start}", "", text).strip("/"))


subnetwork = _matching(
    rf"{_PROJECT}/regions/{_NAME}/subnetworks/{_NAME}",
    'an ID such as "projects/PROJECT/regions/REGION/subnetworks/NAME", or a self link',
    r"https://[\w.]+/compute/\w+/",
)
managed_zone = _matching(
    rf"({_PROJECT}/managedZones/)?{_NAME}",
    'the name or ID of a managed zone, such as "internal"',
)
kms_key = _matching(
    rf"{_PROJECT}/locations/[\w-]+/keyRings/[\w-]+/cryptoKeys/[\w-]+",
    'an ID such as "projects/PROJECT/locations/REGION/keyRings/RING/cryptoKeys/KEY"',
)
bucket = _matching(_BUCKET, "a bucket's name alone, with any folder in bucket_prefix", "gs://")
prefix = _matching(r"[\w.-]+(/[\w.-]+)*", 'a folder such as "etcd/main"')
folder = _matching(rf"{_BUCKET}(/[\w.+=@-]+)*", 'a folder such as "gs://BUCKET/etcd"', "gs://")
account = _matching(r"[\w.-]+@[\w.-]+", "a service account's email", "serviceAccount:")
zone = _matching(r"[a-z]+-[a-z]+[0-9]+-[a-z]", 'a zone such as "us-central1-a"')
machine_type = _matching(r"[a-z0-9]+(-[a-z0-9]+)+", 'a machine type such as "n2-standard-2"')
disk_type = _matching(r"(pd|hyperdisk)-[a-z-]+", 'a disk type such as "pd-ssd"')
label = _matching(r"[a-z0-9_-]{1,63}", "up to 63 lower-case letters, digits, - and _")
