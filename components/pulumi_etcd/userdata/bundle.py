"""The agent as one file that a stock Python runs: `python3 agent.pyz agent --boot ...`.

The same source gives the same bytes everywhere, or every preview would show a change. So the
archive is not deflated (zlib and zlib-ng disagree), and holds no date, mode or line ending of
the machine that built it.
"""

from __future__ import annotations

import base64
import bz2
import functools
import hashlib
import io
import zipfile
from dataclasses import dataclass
from pathlib import Path

import etcd_bootstrap
from etcd_bootstrap.formats.store_keys import AGENTS

_LAUNCHER = Path(__file__).with_name("guest") / "launcher.py"
_UNIX = 3


@dataclass(frozen=True)
class Bundle:
    data: bytes

    @functools.cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @property
    def key(self) -> str:
        """The key under which machines look for the bundle in the store."""
        return f"{AGENTS}{self.sha256}.pyz"

    @functools.cached_property
    def packed(self) -> str:
        """The bundle as compact text, for places that cannot carry bytes.

        It is bzip2 in base64. Unlike zlib's, bzip2's output has not changed in decades.
        """
        return base64.b64encode(bz2.compress(self.data, 9)).decode()


@functools.cache
def agent() -> Bundle:
    """Return the bundle of the installed `etcd_bootstrap` package."""
    return build(Path(etcd_bootstrap.__file__).parent)


def build(package: Path) -> Bundle:
    sources = {"__main__.py": _LAUNCHER.read_bytes()}
    for path in package.rglob("*.py"):
        parts = path.relative_to(package).parts
        # Editors leave files such as `.#loop.py` about.
        if not any(part.startswith(".") for part in parts):
            sources["/".join(("etcd_bootstrap", *parts))] = path.read_bytes()
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_STORED) as archive:
        for name in sorted(sources):
            entry = zipfile.ZipInfo(name, (1980, 1, 1, 0, 0, 0))
            entry.create_system = _UNIX
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, sources[name].replace(b"\r\n", b"\n"))
    return Bundle(output.getvalue())
