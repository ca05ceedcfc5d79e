"""The `backups` argument, and the URLs of stores that users give."""

from __future__ import annotations

import re
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats.settings import BackupPolicy
from etcd_bootstrap.stores.s3 import Location
from pulumi_etcd.arguments import values
from pulumi_etcd.arguments.args import BackupArgs
from pulumi_etcd.arguments.reader import Reader, Text

# A folder may have no `*`, `?`, `$` or quote, since IAM policies would read those as patterns.
_FOLDER = r"[a-z0-9][a-z0-9._-]{2,221}(/\w[\w.=-]*)*"
KMS_KEY = r"arn:[a-z-]+:kms:[a-z0-9-]+:\d+:key/[\w-]+"
_FORMS = '"s3://BUCKET/FOLDER?region=REGION", "gs://BUCKET/FOLDER" or "file:///PATH"'


def read_backups(reader: Reader) -> tuple[BackupPolicy, Text]:
    """Return the backup policy and, apart from it, `copy_to`, which may be an Output."""
    if values.is_off(reader.raw("backups")):
        return BackupPolicy(interval=0.0), ""
    if values.is_on(reader.raw("backups")):
        return BackupPolicy(continuous=True), ""
    section = reader.section("backups", BackupArgs)
    interval = section.get("interval", values.duration, BackupPolicy.interval)
    retention = section.get("retention", values.duration, BackupPolicy.retention)
    if retention < interval:
        section.fail("retention", "is shorter than the interval between backups: lengthen it")
    continuous = section.get("continuous", values.boolean, True)
    policy = BackupPolicy(interval, retention, continuous, fixed="interval" in section)
    return policy, section.input("copy_to", store_url, "")


def limit_copy(reader: Reader, schemes: tuple[str, ...], why: str) -> None:
    """Refuse a `copy_to` that this platform's machines cannot reach."""

    def parse(value: object) -> None:
        if not store_url(value).startswith(schemes):
            raise ValueError(f"must start with {' or '.join(schemes)} here: {why}")

    if not (values.is_off(reader.raw("backups")) or values.is_on(reader.raw("backups"))):
        reader.section("backups", BackupArgs).input("copy_to", parse, None)


def store_url(value: object) -> str:
    url = values.line(value)
    parts = urlsplit(url)
    place = f"{parts.netloc}{parts.path}".rstrip("/")
    if parts.scheme == "file" and not (parts.netloc or parts.query or parts.fragment):
        path = PurePosixPath(unquote(parts.path))
        if path.is_absolute() and path.name:
            return path.as_uri()
    if re.fullmatch(_FOLDER, place, re.ASCII) and not parts.fragment:
        if parts.scheme == "gs" and not parts.query:
            return f"gs://{place}"
        if parts.scheme == "s3":
            return _s3_url(url)
    # The value is never quoted back: it may hold a password.
    raise ValueError(f"must be a store's URL, with no credentials in it: {_FORMS}")


def _s3_url(url: str) -> str:
    try:
        location = Location.parse(url)
    except PlatformError as error:
        raise ValueError(f"is refused: {error}") from None
    if location.kms_key and not re.fullmatch(KMS_KEY, location.kms_key):
        raise ValueError("must give its kms_key as a key's ARN, not its ID or alias")
    if location.endpoint and not location.endpoint.startswith("https://"):
        raise ValueError("must have an https:// endpoint: backups must not travel in the clear")
    return location.url
