"""The `backups` argument, and the URLs of stores that users give."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

import pulumi

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats.settings import BackupPolicy
from etcd_bootstrap.stores.s3 import Location
from pulumi_etcd.arguments import age_keys, values
from pulumi_etcd.arguments.args import BackupArgs, CopyCredentialsArgs
from pulumi_etcd.arguments.reader import Reader, Text

# A folder may have no `*`, `?`, `$` or quote, since IAM policies would read those as patterns.
_FOLDER = r"[a-z0-9][a-z0-9._-]{2,221}(/\w[\w.=-]*)*"
KMS_KEY = r"arn:[a-z-]+:kms:[a-z0-9-]+:\d+:key/[\w-]+"
_FORMS = '"s3://BUCKET/FOLDER?region=REGION", "gs://BUCKET/FOLDER" or "file:///PATH"'


@dataclass(frozen=True)
class BackupSecrets:
    """Each is a secret, or None if it is not given."""

    encryption_keys: pulumi.Output[list[str]] | None = None
    copy_credentials: pulumi.Output[dict[str, str]] | None = None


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


def read_backup_secrets(reader: Reader) -> BackupSecrets:
    section = _section(reader)
    return BackupSecrets(_encryption_keys(section), _copy_credentials(section))


def limit_copy(reader: Reader, schemes: tuple[str, ...], why: str) -> None:
    """Refuse a `copy_to` that this platform's machines cannot reach with their own identity."""

    def parse(value: object) -> None:
        url = store_url(value)
        if not url.startswith(schemes):
            fix = "" if url.startswith("file:") else ". Or give copy_credentials"
            raise ValueError(f"must start with {' or '.join(schemes)} here: {why}{fix}")

    if "copy_credentials" not in _section(reader):
        _section(reader).input("copy_to", parse, None)


def _section(reader: Reader) -> Reader:
    switch = values.is_off(reader.raw("backups")) or values.is_on(reader.raw("backups"))
    return Reader(reader.owner, {}, None) if switch else reader.section("backups", BackupArgs)


def _encryption_keys(section: Reader) -> pulumi.Output[list[str]] | None:
    def in_order(files: list[list[str]]) -> list[str]:
        if not files:
            section.fail("encryption_keys", "is empty: give a key, or remove it")
        return list(dict.fromkeys(identity for file in files for identity in file))

    if section.raw("encryption_keys") in (None, [], ()):
        return None
    given = section.input_list("encryption_keys", age_keys.identities)
    return pulumi.Output.secret(given.apply(in_order))


def _copy_credentials(section: Reader) -> pulumi.Output[dict[str, str]] | None:
    def bucket(value: object) -> None:
        if store_url(value).startswith("file:"):
            raise ValueError("is a folder, which takes no key: remove copy_credentials")

    if "copy_credentials" not in section:
        return None
    section.require("copy_to", "copy_credentials is the key to it")
    section.input("copy_to", bucket, None)
    if not isinstance(section.raw("copy_credentials"), Mapping):  # The value is not quoted back.
        section.fail("copy_credentials", "must be a mapping of access_key and secret_key")
    given = section.section("copy_credentials", CopyCredentialsArgs)
    pair: dict[str, Any] = {}
    for name in CopyCredentialsArgs.__annotations__:
        given.require(name, "give both access_key and secret_key")
        pair[name] = given.input(name, _secret_line, "")
    return pulumi.Output.secret(pair)


def _secret_line(value: object) -> str:
    try:
        return values.line(value)
    except ValueError:
        raise ValueError("must be one line of text") from None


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
