"""This agent's way into the cluster's store, and into the second one."""

from __future__ import annotations

from pathlib import Path

from etcd_bootstrap.agent.instructions import InstructionSource
from etcd_bootstrap.archive import age_program
from etcd_bootstrap.archive.encryption import Keyring
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.settings import Keys
from etcd_bootstrap.net.sigv4 import Credentials
from etcd_bootstrap.platforms.base import Platform
from etcd_bootstrap.stores.base import Store
from etcd_bootstrap.stores.s3 import S3Store, s3_form


class Archives:
    """Both always use the keys that the agent has at that moment."""

    def __init__(self, platform: Platform, store: Store, source: InstructionSource) -> None:
        self._platform, self._source = platform, source
        keyring = Keyring(
            lambda: self._keys.encryption_keys,
            lambda: age_program.provide(store, Path(platform.boot.binaries)),
        )
        self.own = Archive(store, keyring)

    @property
    def has_copy_credentials(self) -> bool:
        return bool(self._keys.copy_access_key)

    def second(self, url: str) -> Archive:
        if url.partition("?")[0] == self._platform.boot.store.partition("?")[0]:
            raise AgentError("it is the cluster's own store: give another")
        if self.has_copy_credentials:
            return Archive(S3Store(s3_form(url), self._copy_credentials), self.own.keyring)
        return Archive(self._platform.open_store(url), self.own.keyring)

    def _copy_credentials(self) -> Credentials:
        keys = self._keys
        return Credentials(keys.copy_access_key, keys.copy_secret_key)

    @property
    def _keys(self) -> Keys:
        assert self._source.latest
        return self._source.latest.keys
