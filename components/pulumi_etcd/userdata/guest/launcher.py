"""The bundle's `__main__.py`. The agent keeps its bytecode beside it, and so restarts sooner."""

from __future__ import annotations

import os
import sys
import zipimport
import zlib
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType
from typing import Any

ARCHIVE = zipimport.zipimporter(os.path.dirname(__file__))
CACHE = os.path.join(os.path.dirname(ARCHIVE.archive), "bytecode")


class Loader(SourceFileLoader):
    """Python's own cache, with a checksum in place of the date that the archive does not have."""

    @classmethod
    def find_spec(cls, name: str, *_: object) -> ModuleSpec | None:
        if name.partition(".")[0] != "etcd_bootstrap":
            return None
        stem = os.path.join(ARCHIVE.archive, *name.split("."))
        package = zipimport.zipimporter(os.path.dirname(stem)).is_package(name)
        path = f"{stem}/__init__.py" if package else f"{stem}.py"
        spec = ModuleSpec(name, cls(name, path), origin=path, is_package=package)
        spec.has_location = True
        return spec

    def path_stats(self, path: str) -> dict[str, int]:
        if sys.argv[1:2] != ["agent"]:
            raise OSError("the other commands run from anywhere, and leave nothing")
        source = ARCHIVE.get_data(path)
        return {"mtime": zlib.crc32(source), "size": len(source)}

    def get_data(self, path: str) -> bytes:
        return ARCHIVE.get_data(path) if path == self.path else super().get_data(self._cached())

    def set_data(self, path: str, data: Any, *, _mode: int = 0) -> None:
        super().set_data(self._cached(), data, _mode=0o644)

    def get_code(self, fullname: str) -> CodeType | None:
        try:
            return super().get_code(fullname)
        except (EOFError, TypeError, ValueError):  # A power cut can leave a part of the file.
            os.unlink(self._cached())
            return super().get_code(fullname)

    def _cached(self) -> str:
        return f"{CACHE}/{self.name}.{sys.implementation.cache_tag}.pyc"


if __name__ == "__main__":
    sys.meta_path.insert(0, Loader)
    from etcd_bootstrap.__main__ import main

    sys.exit(main())
