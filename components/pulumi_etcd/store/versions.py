"""What a bucket still keeps of objects that were deleted or overwritten, and putting it back.

Only operators may do this, so none of it is in the agent. It never destroys a version.
"""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol
from xml.etree.ElementTree import Element

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats.store_keys import RECENT
from etcd_bootstrap.net import aws, gcp
from etcd_bootstrap.stores.base import Store, seconds
from etcd_bootstrap.stores.gcs import FIRST_KEY, GcsStore
from etcd_bootstrap.stores.s3 import S3Store

_MAX_PAGES = 100_000
"""A week of a busy cluster's log in format 1 fills 2,400 pages of S3's listing of versions."""
_PAST_RECENT = f"{RECENT[:-1]}0"
"""The first name that sorts after every one under `RECENT`."""


@dataclass(frozen=True, slots=True)
class Version:
    id: str
    size: int
    digest: str
    """Equal digests mean equal contents. The reverse does not hold: under a KMS key, S3 gives each
    copy a different digest."""
    live: bool
    ended: float | None = None
    """When it was deleted or overwritten."""
    readable: bool = True
    """False for a version that GCS has soft-deleted, which must be restored before it is read."""
    at: str = ""
    """The key under which this version is stored. After a rename it is not `History.key`."""


@dataclass(slots=True)
class History:
    """All the versions that a bucket keeps of one object."""

    key: str
    versions: list[Version] = field(default_factory=list)
    """Oldest first."""
    markers: list[str] = field(default_factory=list)
    """S3's delete markers."""

    @property
    def live(self) -> Version | None:
        return next((version for version in self.versions if version.live), None)


class Versions(Protocol):
    def histories(self, prefix: str, after: str = "") -> list[History]:
        """List the objects under `prefix` that sort after `after`.

        Those under `RECENT` may be millions, and are left out unless the prefix is there too.
        """

    def read(self, version: Version) -> Iterator[bytes]:
        """Download a version, which must be `readable`."""

    def put_back(self, history: History, version: Version) -> None: ...


def versions_of(store: Store, thorough: bool = False) -> Versions | None:
    """With `thorough`, even an object that was renamed into `RECENT` and deleted there is found."""
    if isinstance(store, S3Store):
        return _S3(store)
    return _Gcs(store, thorough) if isinstance(store, GcsStore) else None


class _Listed(NamedTuple):
    """A version or a delete marker, in far less memory than its XML takes."""

    key: str
    id: str
    modified: float
    size: int | None
    """None for a delete marker."""
    digest: str
    latest: bool


@dataclass(frozen=True)
class _S3:
    store: S3Store

    def histories(self, prefix: str, after: str = "") -> list[History]:
        found: dict[str, History] = {}
        next_modified: dict[str, float] = {}
        for item in self._listed(prefix, after):
            key = item.key
            history = found.setdefault(key, History(key))
            if item.size is None:
                history.markers.append(item.id)
            else:
                ended = None if item.latest else next_modified.get(key)
                version = Version(item.id, item.size, item.digest, item.latest, ended, at=key)
                history.versions.insert(0, version)
            next_modified[key] = item.modified
        return list(found.values())

    def read(self, version: Version) -> Iterator[bytes]:
        return self.store.download(version.at, versionId=version.id)

    def put_back(self, history: History, version: Version) -> None:
        if len(history.versions) > 1:
            self.store.upload(history.key, self.read(version))
            return
        for marker in history.markers:
            self.store.delete(history.key, versionId=marker)

    def _listed(self, prefix: str, after: str) -> list[_Listed]:
        """List the versions and the delete markers, newest first."""

        def page(token: str) -> tuple[Element, str]:
            version_id, _, key = token.partition(" ")
            query = {"versions": "", "prefix": self.store.prefix + prefix}
            query.update({"key-marker": self.store.prefix + after} if after else {})
            query.update({"key-marker": key, "version-id-marker": version_id} if token else {})
            reply = self.store.listing("ListBucketVersions", query, "ListVersionsResult")
            following = reply.findtext("NextKeyMarker", "").removeprefix(self.store.prefix)
            if aws.text(reply, "IsTruncated") != "true" or not _is_wanted(following, prefix):
                return reply, ""
            return reply, " ".join(aws.text(reply, f"Next{n}Marker") for n in ("VersionId", "Key"))

        replies = aws.pages("s3:ListBucketVersions", page, _MAX_PAGES)
        items = (i for reply in replies for i in reply if i.tag in ("Version", "DeleteMarker"))
        # Some services list the markers separately, so sort by time. The sort is stable, since
        # within one second the listing's own order is the true one.
        wanted = (item for item in map(self._parsed, items) if _is_wanted(item.key, prefix))
        return sorted(wanted, key=lambda item: -item.modified)

    def _parsed(self, item: Element) -> _Listed:
        is_version = item.tag == "Version"
        return _Listed(
            sys.intern(aws.text(item, "Key").removeprefix(self.store.prefix)),
            aws.text(item, "VersionId"),
            seconds(aws.text(item, "LastModified")),
            int(aws.text(item, "Size")) if is_version else None,
            aws.text(item, "ETag") if is_version else "",
            is_version and aws.text(item, "IsLatest") == "true",
        )


@dataclass(frozen=True)
class _Gcs:
    """The versions in a GCS bucket that has soft delete, versioning or both."""

    store: GcsStore
    thorough: bool

    def histories(self, prefix: str, after: str = "") -> list[History]:
        found: dict[str, History] = {}
        with gcp.reading("the bucket's versions"):
            # A backup may have been renamed to anywhere in the store.
            ranges = [("", RECENT), (_PAST_RECENT, "")]
            ranges += [(after or prefix, f"{prefix}~")] if prefix.startswith(RECENT) else []
            listed = (item for span in ranges for item in self._in_range(*span))
            named = itertools.chain(listed, self._hidden if self.thorough else ())
            items = {
                item["generation"] + item["name"]: item
                for item in named
                if self._first_key(item).startswith(prefix) and self._first_key(item) > after
            }.values()
            for item in sorted(items, key=lambda item: int(item["generation"])):
                at = item["name"].removeprefix(self.store.prefix)
                key = self._first_key(item)
                ended = item.get("timeDeleted") or item.get("softDeleteTime")
                version = Version(
                    item["generation"],
                    int(item["size"]),
                    item.get("md5Hash", ""),
                    live=not ended and at == key,
                    ended=seconds(ended) if ended else None,
                    readable="softDeleteTime" not in item,
                    at=at,
                )
                found.setdefault(key, History(key)).versions.append(version)
        for history in found.values():
            if len(history.versions) > 1:
                history.versions = [
                    v if v.digest else self._with_digest(v) for v in history.versions
                ]
        return list(found.values())

    def read(self, version: Version) -> Iterator[bytes]:
        return self.store.download(version.at, generation=version.id)

    def put_back(self, history: History, version: Version) -> None:
        store = self.store
        if version.readable:
            store.upload(history.key, self.read(version))
        elif version.at == history.key:
            self._restore(version)
        else:
            # GCS restores it only under the name that it was renamed to. That may be in use, even
            # by the record, so nothing there may be overwritten.
            try:
                self._restore(version, ifGenerationMatch="0")
            except gcp.Rejected as error:
                if error.status != 412:
                    raise
                raise PlatformError(
                    f"it was renamed to {version.at}, where another object now is: move that "
                    "aside, recover this again, and move it back"
                ) from None
            store.upload(history.key, store.download(version.at))
            store.delete(version.at)

    def _with_digest(self, version: Version) -> Version:
        """Fetch a version's digest, which a listing leaves out for objects under a KMS key."""
        query = {"generation": version.id, **({} if version.readable else {"softDeleted": "true"})}
        described = self.store.api.call("GET", self.store.path(version.at), query)
        return replace(version, digest=described.get("md5Hash") or version.id)

    def _restore(self, version: Version, **condition: str) -> None:
        query = {"generation": version.id, **condition}
        self.store.api.call("POST", f"{self.store.path(version.at)}/restore", query)

    def _first_key(self, item: gcp.Json) -> str:
        at = item["name"].removeprefix(self.store.prefix)
        return str(item.get("metadata", {}).get(FIRST_KEY, at))

    @functools.cached_property
    def _hidden(self) -> list[gcp.Json]:
        """The versions under `RECENT` that were first written somewhere else."""
        every = self._in_range(RECENT, _PAST_RECENT)
        return [item for item in every if not self._first_key(item).startswith(RECENT)]

    def _in_range(self, start: str, end: str) -> Iterator[gcp.Json]:
        yield from self._listed("versions", start, end)
        yield from self._listed("softDeleted", start, end)

    def _listed(self, kind: str, start: str, end: str) -> Iterator[gcp.Json]:
        """List the names from `start` up to `end`. Either is empty to set no limit."""
        fields = "name,generation,size,md5Hash,metadata,timeDeleted,softDeleteTime"
        limits = {"startOffset": start, "endOffset": end}
        query = {
            "prefix": self.store.prefix,
            kind: "true",
            "fields": f"kind,nextPageToken,items({fields})",
            **{name: self.store.prefix + key for name, key in limits.items() if key},
        }
        try:
            for page in self.store.api.pages(self.store.objects, query, "storage#objects"):
                yield from page.get("items", ())
        except gcp.Rejected as error:
            if "soft delete policy is required" not in str(error).lower():
                raise


def _is_wanted(key: str, prefix: str) -> bool:
    return prefix.startswith(RECENT) or not key.startswith(RECENT)
