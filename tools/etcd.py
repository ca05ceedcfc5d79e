"""etcd, in `.tools/etcd/<version>/`.

Users get etcd's own release, or Debian's build where that cannot be downloaded. The tests have one
source for each version: the Go module that `tools/go` pins, or Debian where it pins none.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.etcd.install import install
from etcd_bootstrap.formats.settings import Downloads
from tools import debian, go
from tools.folder import TOOLS, Unavailable, link, lock, run, say

ETCD = TOOLS / "etcd"
MAIN = os.environ.get("TEST_ETCD", "3.7")
"""The minor version that the tests run, unless they name one."""
_IN_DEBIAN = {"3.4": "3.4.23"}
"""etcd 3.4 has no Go module."""
_SERVER = "go.etcd.io/etcd/server/v3"
_PROGRAMS = ("etcd", "etcdctl", "etcdutl")


def etcd(wanted: str = MAIN) -> Path:
    """For the tests: the folder of a release such as `3.5.30`, or of the one pinned for `3.6`."""
    version = release(wanted)
    with lock(f"etcd-{version}"):
        if version in _installed():
            return ETCD / version
        return _from_go(version) if version in _pinned().values() else _from_debian(version)


def release(wanted: str = MAIN) -> str:
    """The release that `etcd` gives for this version, without installing it."""
    return _pinned().get(f"etcd-{wanted}") or _IN_DEBIAN.get(wanted, wanted)


def link_for_tests() -> Path:
    """As `link_default`, with the tests' own build of the default version."""
    etcd(str(versions.DEFAULT))
    return link_default()


def ready_made(version: str) -> Path:
    """For `make up`, which builds nothing."""
    with lock(f"etcd-{version}"):
        if version in _installed():
            return ETCD / version
        say(f"downloading etcd {version}")
        try:
            return install(version, ETCD, Downloads(), _no_mirror)
        except AgentError as failure:
            try:
                return _from_debian(version)
            except Unavailable as error:
                raise Unavailable(
                    f"etcd {version} cannot be had:\n- {failure}\n- {error}"
                ) from None


def link_default() -> Path:
    """Put etcd in `.tools/bin`: the default version, or else the best that Debian has."""
    default = str(versions.DEFAULT)
    # This file spares every later run a download that may hang.
    given_up = ETCD / f".{default}.unavailable"
    if given_up.exists() and (best := versions.best(_installed())):
        folder = ETCD / best
    else:
        try:
            folder = ready_made(default)
        except Unavailable as error:
            folder = _best_in_debian(str(error))
            given_up.touch()
    if folder.name != default:
        say(f"etcd {default} could not be downloaded: a new cluster runs etcd {folder.name}")
    for program in _PROGRAMS:
        link(folder / program)
    return folder


def _pinned() -> dict[str, str]:
    return {path.name: go.pinned(path.name, _SERVER) for path in go.MODULES.glob("etcd-*")}


def _installed() -> list[str]:
    return [path.parent.name for path in ETCD.glob("3.*/etcd")]


def _no_mirror(url: str) -> NoReturn:
    raise Unavailable(f"{url} is not an official release")


def _debian_packages() -> dict[str, str]:
    """Debian's package versions, by etcd's version."""
    return {package.split("-")[0]: package for package in debian.available("etcd-server")}


def _from_debian(version: str) -> Path:
    package = _debian_packages().get(version)
    if package is None:
        raise Unavailable(f"there is no etcd {version} in Debian")
    root = debian.debian(f"etcd-server={package}", f"etcd-client={package}")
    try:
        return _keep(version, root / "usr" / "bin")
    finally:
        shutil.rmtree(root)


def _best_in_debian(otherwise: str) -> Path:
    """A build for a newer C library than this machine's does not start, so the next is tried."""
    with contextlib.suppress(Unavailable):
        offered: Iterable[str] = _debian_packages()
        while best := versions.best(offered):
            with contextlib.suppress(Unavailable), lock(f"etcd-{best}"):
                return ETCD / best if best in _installed() else _from_debian(best)
            offered = [version for version in offered if version != best]
    raise Unavailable(otherwise)


def _from_go(version: str) -> Path:
    with tempfile.TemporaryDirectory(dir=TOOLS) as scratch:
        go.build(f"etcd-{version.rpartition('.')[0]}", Path(scratch))
        Path(scratch, "server").rename(Path(scratch, "etcd"))
        return _keep(version, Path(scratch))


def _keep(version: str, source: Path) -> Path:
    programs = _PROGRAMS[: 2 if version.startswith("3.4.") else 3]
    run(source / "etcd", "--version")
    if not all((source / program).exists() for program in programs):
        raise Unavailable(f"{source} lacks one of {', '.join(programs)}")
    partial = ETCD / f".{version}"
    partial.mkdir(parents=True, exist_ok=True)
    for program in programs:
        shutil.copy(source / program, partial)
    return partial.rename(ETCD / version)
