"""The `age` program that members run: a pinned build, which `pulumi up` puts in the store."""

from __future__ import annotations

import hashlib
import shutil
import sys
from pathlib import Path

from etcd_bootstrap.errors import ProgramError
from etcd_bootstrap.formats.store_keys import AGE
from etcd_bootstrap.host import files, programs
from etcd_bootstrap.stores.base import Store

CHECKSUMS = {
    "amd64": "9b870e44a67a3ce1441dbdb11907345af4421b81f9596e6d8fca23b7e6dd49c4",
    "arm64": "374f65bfbb3646f15f5b3296507c7860067915da27af187995db7b4fec5fc035",
}
"""The SHA-256 of `/usr/bin/age` in Debian 13's packages of age 1.2.1. It needs glibc 2.34."""


def checksum_here() -> str:
    """Return the checksum of the build that runs on this computer, or "" if none does."""
    return CHECKSUMS.get(programs.architecture(), "") if sys.platform == "linux" else ""


def provide(store: Store, folder: Path) -> Path:
    """Return the pinned build, and first copy it from the store into `folder` if need be.

    Where the store has none for this computer, as when Pulumi cannot reach it, this is the `age`
    on PATH.
    """
    checksum = checksum_here()
    program = folder / f"age-{checksum}"
    if program.exists():
        return program
    if checksum and store.entries(AGE + checksum):
        content = b"".join(store.download(AGE + checksum))
        if hashlib.sha256(content).hexdigest() != checksum:
            raise ProgramError(f"{AGE}{checksum} has been altered: `pulumi up` puts it back")
        folder.mkdir(parents=True, exist_ok=True)
        files.write(program, content, 0o755)
        return program
    if on_path := shutil.which("age"):
        return Path(on_path)
    raise ProgramError(
        "the age program is neither in the store nor on PATH: run `pulumi up`, or install age"
    )
