"""The `seed` argument, and any other snapshot file that a user gives."""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import hashlib
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from etcd_bootstrap.errors import Damaged
from etcd_bootstrap.etcd.files import bolt, snapshot
from etcd_bootstrap.formats.documents import fingerprint
from pulumi_etcd.arguments import archives, values
from pulumi_etcd.arguments.backups import store_url

OR_REMOVE = "or remove seed if the cluster already runs"
SEED = "seed/"
"""The store's folder for `Seed.file`."""
_HASH_SIZE, _SECTOR = 32, 512


@dataclass(frozen=True)
class Seed:
    given: Path
    file: Path
    """What the cluster starts from: see `unpacked`."""
    digest: str
    """Of `file`."""
    identity: str
    """The same however the snapshot was packed, and whatever is done to its auth."""
    had_auth: bool
    """Whether auth is on in what was given."""
    auth_off: bool
    """The user has set `auth` to false, so it is not on in `file`."""

    @property
    def key(self) -> str:
        """Named by its content, so that no agent takes one seed for another that it has tried."""
        return f"{SEED}{self.digest}.db"


@dataclass(frozen=True)
class StoreSeed:
    url: str
    auth_off: bool

    @property
    def identity(self) -> str:
        return fingerprint(self.url.encode())

    @property
    def key(self) -> str:
        return f"{SEED}{self.identity}.db"


def read_seed(value: object, auth_off: bool) -> Seed | StoreSeed:
    if isinstance(value, str) and re.match(r"\s*\w+://", value):
        # Where a store holds several clusters' backups, the URL ends with the ID of one.
        url, cluster = re.findall(r"(?s)^(.*?)(#[0-9a-f]{8})?\s*$", value)[0]
        return StoreSeed(store_url(url) + cluster, auth_off)
    given, folder = values.path(value), _scratch()
    try:
        file, identity, had_auth = prepare(given, folder, auth_off)
    except OSError as error:
        raise ValueError(
            f"cannot be read from {given} ({error.strerror or error}): correct the path, "
            f"{OR_REMOVE}"
        ) from None
    except (ValueError, Damaged) as error:
        raise ValueError(
            f"cannot be {given}, as {error}. Give a whole snapshot, such as "
            f"`etcdctl snapshot save` makes, {OR_REMOVE}"
        ) from None
    return Seed(given, file, _digest(file), identity, had_auth, auth_off)


def unpacked(path: Path) -> Path:
    """A plain snapshot that ends with its SHA-256, from one, a bare database, a .gz or a .zip.

    It is `path` itself, or a private copy that lasts until this process ends. `ValueError` gives
    the cause as a clause, such as "it is cut short".
    """
    with _as_value_error():
        return prepare(path, _scratch(), False)[0]


def content(given: Path, digest: str, auth_off: bool) -> Iterator[bytes]:
    """`Seed.file` again, for a provider: Pulumi kills its process, which would leave a copy."""
    with _as_value_error(), tempfile.TemporaryDirectory(prefix="pulumi-etcd-") as folder:
        file = prepare(given, Path(folder), auth_off)[0]
        if _digest(file) != digest:
            raise ValueError("it has changed since this `pulumi up` began")
        yield from _chunks(file)


@contextlib.contextmanager
def _as_value_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ValueError(f"it cannot be read ({error.strerror or error})") from None
    except Damaged as error:
        raise ValueError(str(error)) from None


def _scratch() -> Path:
    folder = tempfile.mkdtemp(prefix="pulumi-etcd-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def prepare(given: Path, folder: Path, auth_off: bool) -> tuple[Path, str, bool]:
    """The plain snapshot, its `Seed.identity`, and whether auth was on in it."""
    file, copy = given, folder / "snapshot.db"
    _require_still(given)
    if archives.is_archive(given):
        archives.extract(given, copy)
        file = copy
    _check(file)
    switch, whole = bolt.auth_switch(file), snapshot.has_hash(file)
    if file != copy and (not whole or (switch and auth_off)):
        file = shutil.copyfile(file, copy)
    if not whole:
        _seal(copy)
    identity = _digest(file)
    if switch and auth_off:
        with open(copy, "r+b") as opened:
            # As `etcdctl auth disable` would: the users and their roles stay.
            opened.seek(switch)
            opened.write(b"\0")
            opened.truncate(copy.stat().st_size - _HASH_SIZE)
        _seal(copy)
    return file, identity, bool(switch)


def _seal(database: Path) -> None:
    digest = hashlib.sha256()
    for chunk in _chunks(database):
        digest.update(chunk)
    with open(database, "ab") as opened:
        opened.write(digest.digest())


def _require_still(path: Path) -> None:
    path.stat()
    if path.is_dir():
        raise ValueError("it is a folder (a stopped member's database is its member/snap/db)")
    if not path.is_file():
        raise ValueError("it is a pipe or a device, and not a file")
    # Some shares have no locks, and then nothing is known.
    with open(path, "rb") as opened:
        try:
            fcntl.flock(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ValueError("an etcd is running on it, so a copy would be torn") from None
        except OSError:
            return


def _check(file: Path) -> None:
    with open(file, "rb") as opened:
        archives.stated_size(opened.read(bolt.HEAD))
    bolt.storage_version(file)
    if file.stat().st_size % _SECTOR not in (0, _HASH_SIZE):
        raise ValueError("it is cut short, or has something added at its end")
    if snapshot.has_hash(file):
        for _ in snapshot.verified(_chunks(file)):
            pass


def _digest(file: Path) -> str:
    with open(file, "rb") as opened:
        opened.seek(-_HASH_SIZE, 2)
        return opened.read().hex()[:16]


def _chunks(file: Path) -> Iterator[bytes]:
    with open(file, "rb") as opened:
        yield from iter(lambda: opened.read(values.MIB), b"")
