"""The contents of a store's snapshots and chunks, whatever their encoding."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from etcd_bootstrap.archive import compression
from etcd_bootstrap.archive.encryption import Keyring
from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats import encoding
from etcd_bootstrap.host import streams
from etcd_bootstrap.stores.base import Store


@dataclass(frozen=True)
class Archive:
    """A store, and the keys that open it. An object's name decides how it is encoded."""

    store: Store
    keyring: Keyring = field(default_factory=Keyring)
    may_be_locked: bool = False
    """Whether the store may refuse to delete, as a bucket with a retention policy does."""

    def read(self, key: str) -> Iterator[bytes]:
        """Yield an object's contents. Raises `Damaged`, `MissingKey` or `PlatformError`."""
        return self.decoded(key, self.store.download(key))

    def decoded(self, key: str, stream: Iterator[bytes]) -> Iterator[bytes]:
        """Like `read`, for stored bytes that the caller has got in some other way."""
        if encoding.is_encrypted(key):
            stream = self.keyring.decrypted(key, encoding.key_id_in(key), stream)
        if encoding.is_gzipped(key):
            stream = streams.ahead(compression.decompressed(stream))
        return stream

    def write(self, key: str, contents: Iterable[bytes]) -> int:
        """Store an object as `Store.upload` does, and return the bytes that it takes there."""
        if encoding.is_gzipped(key):
            contents = compression.compressed(contents)
        if encoding.is_encrypted(key):
            contents = self.keyring.encrypted(key, encoding.key_id_in(key), contents)
        size = 0

        def counted() -> Iterator[bytes]:
            nonlocal size
            for piece in contents:
                size += len(piece)
                yield piece

        self.store.upload(key, counted())
        return size

    def delete(self, keys: Iterable[str]) -> bool:
        """Delete objects, which must come oldest first. Return whether all are gone.

        Once a locked store has refused one, the rest are not tried, since their locks end later.
        """
        try:
            for key in keys:
                self.store.delete(key)
        except PlatformError:
            if not self.may_be_locked:
                raise
            return False
        return True
