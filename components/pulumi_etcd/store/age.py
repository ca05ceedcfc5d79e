"""Getting the pinned `age` program on the operator's computer, for the members and for itself."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import shutil
import tarfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from etcd_bootstrap.archive import age_program
from etcd_bootstrap.archive.encryption import Keyring
from etcd_bootstrap.errors import AgentError, PlatformError, ProgramError
from etcd_bootstrap.host import files, programs
from etcd_bootstrap.stores.base import Store
from pulumi_etcd.store import binaries

_PACKAGE = "age_1.2.1-1+b5_{}.deb"
_PACKAGES = {
    "amd64": (
        "a87ab5ba69a99bc6d8c95935ae467fa877daef50d11d9dabe0520ae01411f85c",
        "be5f50996b48f2795e719036212442b22427bb96",
    ),
    "arm64": (
        "fe47ef562669efb16098e8be67300d7c181c59336f71806e94d14e4dcfa4324d",
        "847401be8ffb877bde6bb2c305b08a47f9eadecc",
    ),
}
"""Each package's SHA-256, and the SHA-1 under which Debian's archive keeps it for good."""


def keyring(identities: Callable[[], Sequence[str]], store: Store, remedy: str) -> Keyring:
    """Return a keyring that runs the `age` on PATH, or else the pinned build."""

    @functools.cache
    def program() -> Path:
        if on_path := shutil.which("age"):
            return Path(on_path)
        if not age_program.checksum_here():
            raise ProgramError("the backups are encrypted, and age is not on PATH: install it")
        with contextlib.suppress(PlatformError):  # A second store does not have it.
            return age_program.provide(store, binaries.cache())
        return pinned(programs.architecture())

    return Keyring(identities, program, remedy)


def pinned(architecture: str, mirror: str = "") -> Path:
    """Return the pinned build for that processor. It is downloaded once, into the user's cache."""
    checksum = age_program.CHECKSUMS[architecture]
    file = binaries.cache() / f"age-{checksum}"
    if not (file.exists() and hashlib.sha256(file.read_bytes()).hexdigest() == checksum):
        file.parent.mkdir(parents=True, exist_ok=True)
        files.write(file, _program_in(_download(architecture, mirror)), 0o755)
    return file


def _download(architecture: str, mirror: str) -> bytes:
    name, failures = _PACKAGE.format(architecture), []
    sha256, sha1 = _PACKAGES[architecture]
    for url in _sources(name, sha1, mirror):
        try:
            package = b"".join(binaries.download(url))
        except AgentError as error:
            failures.append(str(error))
            continue
        if hashlib.sha256(package).hexdigest() == sha256:
            return package
        failures.append(f"{url} does not have the SHA-256 {sha256}")
    raise PlatformError(
        f"the age program cannot be downloaded ({'; '.join(failures)}). Set mirror, and put "
        f"Debian's {name} in its folder age"
    )


def _sources(name: str, sha1: str, mirror: str) -> Iterator[str]:
    if mirror:
        yield f"{mirror}/age/{name}"
    yield f"https://deb.debian.org/debian/pool/main/a/age/{name}"
    yield f"https://snapshot.debian.org/file/{sha1}"


def _program_in(package: bytes) -> bytes:
    """Unpack a package whose checksum is known. Its files are the last part, after a header."""
    with tarfile.open(fileobj=io.BytesIO(package[package.index(b"data.tar.xz") + 60 :])) as data:
        program = data.extractfile("./usr/bin/age")
        assert program
        return program.read()
