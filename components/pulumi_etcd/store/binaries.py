"""Finds an etcd that is already on this computer, which spares a download."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from etcd_bootstrap.archive import rebuilding
from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.etcd.install import install
from etcd_bootstrap.formats.settings import Downloads
from etcd_bootstrap.host import programs
from pulumi_etcd.store.urls import open_store


def at_hand() -> list[str]:
    """The versions that set-up could get."""
    return [folder.name for folder in _releases()]


def provide(version: str, binaries: Path) -> None:
    """Link this version's folder into `binaries`, if it is to be found."""
    target = binaries / version
    if (target / "etcd").exists():
        return
    if target.is_symlink():
        target.unlink()
    candidates = [folder for folder in _releases() if folder.name == version] + _on_path()
    for folder in candidates:
        if _holds(folder, version):
            target.symlink_to(folder)
            return


def _on_path() -> list[Path]:
    found = shutil.which("etcd")
    return [Path(found).resolve().parent] if found else []


def _releases() -> list[Path]:
    """For a Pulumi program, whose folder is trusted: its `.tools/etcd` counts too."""
    return _within(Path(".tools/etcd").resolve())


def _within(*folders: Path) -> list[Path]:
    """The folders that are named by a version: in these, and beside the etcd on PATH."""
    every = [*folders, *(folder.parent for folder in _on_path())]
    return [etcd.parent for folder in every for etcd in sorted(folder.glob("3.*/etcd"))]


def _holds(folder: Path, version: str) -> bool:
    # Restores need etcdutl, which 3.4 does not have.
    needed = ("etcdctl",) if versions.parse(version).minor < (3, 5) else ("etcdctl", "etcdutl")
    try:
        shown = programs.run([folder / "etcd", "--version"], 30)
    except EtcdError:
        return False
    return f"etcd Version: {version}\n" in shown and all((folder / n).exists() for n in needed)


def replayers(downloads: Downloads, *folders: Path) -> rebuilding.Tools:
    """Finds an etcd of the minor version asked for, in these folders too, or downloads one.

    Never one under the current folder: the command may be run in anybody's checkout.
    """

    def fetch(url: str) -> Iterator[bytes]:
        folder, _, name = url.rpartition("/")
        return open_store(folder).download(name)

    def tools(written_by: str) -> Path:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pulumi-etcd/etcd")
        found = {folder.name: folder for folder in _within(*folders, cache)}
        whole = [version for version, folder in found.items() if _holds(folder, version)]
        version = rebuilding.version_for(
            written_by, sorted(whole, key=versions.parse, reverse=True)
        )
        return found[version] if version in whole else install(version, cache, downloads, fetch)

    return tools
