"""Finds out whether an etcd release can be downloaded, with a checksum that can be trusted."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import urlsplit

from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.etcd import checksums, install
from pulumi_etcd.resources.offer import Offer
from pulumi_etcd.resources.statuses import StoreReader

T = TypeVar("T")

ETCD_HOSTS = "PULUMI_ETCD_RELEASE_URLS"
"""While this variable is set, this computer uses its URLs in place of etcd's own hosts."""


class Unavailable(Exception):
    """The message is a clause that gives the cause and the fix."""


class Releases:
    """Checks releases. `login` opens the cluster's store, and also a mirror that is a bucket."""

    def __init__(self, offer: Offer, login: Mapping[str, Any]) -> None:
        self._offer, self._login = offer, login
        self._official = os.environ.get(ETCD_HOSTS, "").split() or list(install.OFFICIAL)
        self._silent: dict[str, install.NoAnswer] = {}
        """The hosts that gave no answer. Asking again would only make the preview wait."""

    def verify(self, release: str, running: str = "") -> dict[str, str]:
        """Check a release's archives, and return the checksums that the agents must be told.

        Without those, an agent would trust the mirror's own SHA256SUMS. It raises `Unavailable` if
        an archive cannot be downloaded or verified.
        """
        if release in self._offer.at_hand:
            return {}
        if not self._offer.may_download:
            raise Unavailable(
                f"{release} is not among the builds on this computer. Set version to download it"
            )
        learned = {}
        for name in self._needed(release, running):
            expected = self._offer.checksums.get(name) or checksums.of(name)
            if not expected:
                expected = learned[name] = self._official_checksum(release, name)
            found = self._from_source(release, name, _sha256)
            if found != expected.lower():
                raise Unavailable(
                    f"{name} has SHA-256 {found}, not {expected}. Put etcd's own archive on the "
                    "mirror, or give your build's SHA-256 in checksums"
                )
        return learned

    def holds(self, release: str) -> bool:
        """Return whether the release can be downloaded at all, without checking its checksum."""
        return any(self._holds(release, name) for name in self._names(release))

    def _names(self, release: str) -> list[str]:
        if self._offer.runs_here:
            return [install.archive_name(release)]
        return [f"etcd-v{release}-linux-{processor}.tar.gz" for processor in ("amd64", "arm64")]

    def _needed(self, release: str, running: str) -> list[str]:
        """Return the names of the archives that the machines may ask for.

        Their processor is not known here. With a mirror, it is taken to be any for which the mirror
        has the running release, or failing that the new one. Otherwise only the first archive is
        checked.
        """
        names = self._names(release)
        if not self._offer.mirror or len(names) == 1:
            return names[:1]
        for reference in filter(None, (running, release)):
            pairs = zip(names, self._names(reference), strict=True)
            if needed := [
                name for name, counterpart in pairs if self._holds(reference, counterpart)
            ]:
                return needed
        return names[:1]

    def _holds(self, release: str, name: str) -> bool:
        try:
            return bool(self._from_source(release, name, lambda chunks: next(chunks, b"")))
        except Unavailable:
            return False

    def _from_source(self, release: str, name: str, use: Callable[[Iterator[bytes]], T]) -> T:
        """Read an archive from where the agents would."""
        failures = []
        for source in [self._offer.mirror] if self._offer.mirror else self._official:
            try:
                return use(self._read(f"{source}/v{release}/{name}"))
            except AgentError as error:
                failures.append(str(error))
        fix = "Add it to the mirror" if self._offer.mirror else "Set mirror"
        raise Unavailable(
            f"this computer cannot download {name} ({'; '.join(failures)}). {fix}, or set version "
            "if only the machines can reach it"
        )

    def _official_checksum(self, release: str, name: str) -> str:
        """Return the checksum that etcd's own hosts give, or raise `Unavailable`."""
        failures = []
        for host in self._official:
            try:
                return install.listed(f"{host}/v{release}", name, self._read)
            except AgentError as error:
                failures.append(str(error))
        # If the archive is missing too, raise that instead: it is the more useful error.
        self._from_source(release, name, lambda chunks: next(chunks, b""))
        raise Unavailable(
            f"etcd's own hosts give no checksum for {name} ({'; '.join(failures)}), and a mirror's "
            "own checksums are not trusted. Give its SHA-256 in checksums"
        )

    def _read(self, url: str) -> Iterator[bytes]:
        host = urlsplit(url).netloc
        if host in self._silent:
            raise self._silent[host]
        try:
            yield from self._in_bucket(url) if url.startswith(("s3:", "gs:")) else install.get(url)
        except install.NoAnswer as error:
            self._silent[host] = error
            raise

    def _in_bucket(self, url: str) -> Iterator[bytes]:
        folder, _, name = url.rpartition("/")
        # As the agents do, look for an S3 mirror in the cluster's own region.
        options = urlsplit(self._login.get("url", "")).query.split("&")
        region = "".join(f"?{option}" for option in options if option.startswith("region="))
        place = folder + region if url.startswith("s3:") else folder
        return StoreReader().open({**self._login, "url": place}).download(name)


def _sha256(chunks: Iterator[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()
