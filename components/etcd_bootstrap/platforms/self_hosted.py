"""What vSphere and the user's own machines share: they have no cloud for secrets or a store."""

from __future__ import annotations

import abc
import contextlib
import dataclasses
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats.settings import Boot, Keys, Settings
from etcd_bootstrap.net.sigv4 import Credentials
from etcd_bootstrap.platforms.base import Platform
from etcd_bootstrap.stores.base import Store
from etcd_bootstrap.stores.directory import DirectoryStore
from etcd_bootstrap.stores.s3 import Location, S3Store


@dataclass(frozen=True)
class Secrets:
    keys: Keys
    access_key_id: str = ""
    secret_access_key: str = field(default="", repr=False)


class SharedDirectory(DirectoryStore):
    """A folder directly under a mount point. It is made, and used, only while that is mounted."""

    @contextlib.contextmanager
    def _errors(self, verb: str, key: str) -> Iterator[None]:
        if not os.path.ismount(self.path.parent):
            raise PlatformError(f"nothing is mounted on {self.path.parent}, which holds the store")
        with super()._errors(verb, key):
            self.path.mkdir(mode=0o700, exist_ok=True)
            yield


class SelfHosted(Platform):
    def __init__(self, boot: Boot) -> None:
        super().__init__(boot, self.open_store(boot.store) if boot.store else None)

    def open_store(self, url: str) -> Store:
        if url.startswith("file://"):
            return SharedDirectory(unquote(urlsplit(url).path))
        return S3Store(url, self._credentials)

    @abc.abstractmethod
    def _secrets(self) -> Secrets:
        """Return the latest secrets that this machine has been given."""

    def keys(self, settings: Settings) -> Keys:
        return self._secrets().keys

    def download(self, url: str) -> Iterator[bytes]:
        if not (url.startswith("s3://") and self.boot.store.startswith("s3://")):
            return super().download(url)
        file, store = Location.parse(url), Location.parse(self.boot.store)
        mirror = dataclasses.replace(store, bucket=file.bucket, prefix="")
        return S3Store(mirror.url, self._credentials).download(file.prefix)

    def _credentials(self) -> Credentials:
        secrets = self._secrets()
        return Credentials(secrets.access_key_id, secrets.secret_access_key)
