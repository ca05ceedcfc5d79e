"""etcd, in `.tools/etcd/<version>/`: from PATH, Debian, its makers' release or its Go modules."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable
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
"""The series that the tests run, unless they name one."""
_SERVER = "go.etcd.io/etcd/server/v3"
_PROGRAMS = ("etcd", "etcdctl", "etcdutl")


def etcd(wanted: str = MAIN) -> Path:
    """For the tests: the folder of one release, named by its version.

    A series such as `3.6` is the release that `tools/go` pins. 3.4 has no Go module, and is the
    newest that can be had.
    """
    if (go.MODULES / f"etcd-{wanted}").exists():
        wanted = go.pinned(f"etcd-{wanted}", _SERVER)
    return _first(wanted, *_READY_MADE, _from_go)


def ready_made(wanted: str) -> Path:
    """For `make up`, which builds nothing."""
    return _first(wanted, *_READY_MADE)


def link_default() -> Path:
    """Put etcd in `.tools/bin`: the default, or else the best that can be had without Go."""
    default = str(versions.DEFAULT)
    # One that was settled for before spares every later run a download that may hang.
    folder = _first(default, _installed, _settled_for, *_READY_MADE[1:], _nearest)
    if folder.name != default:
        _given_up_on(default).touch()
        say(f"etcd {default} could not be downloaded: a new cluster runs etcd {folder.name}")
    for program in _PROGRAMS:
        link(folder / program)
    return folder


def _first(wanted: str, *sources: Callable[[str], Path]) -> Path:
    with lock(f"etcd-{wanted}"):
        reasons = []
        for source in sources:
            try:
                return source(wanted)
            except Unavailable as error:
                reasons.append(str(error))
    raise Unavailable(
        f"etcd {wanted} cannot be installed:\n- " + "\n- ".join(dict.fromkeys(reasons))
    )


def _best(wanted: str, candidates: Iterable[str], where: str) -> str:
    supported = []
    for candidate in candidates:
        if f"{candidate}.".startswith(f"{wanted}."):
            with contextlib.suppress(ValueError):
                supported.append(versions.check(candidate))
    if not supported:
        raise Unavailable(f"there is no etcd {wanted} {where}")
    return str(max(supported))


def _kept() -> list[str]:
    return [path.parent.name for path in ETCD.glob("3.*/etcd")]


def _installed(wanted: str) -> Path:
    return ETCD / _best(wanted, _kept(), "in .tools")


def _on_path() -> tuple[list[str], Path]:
    found = shutil.which("etcd")
    shown = re.findall(r"etcd Version: (\S+)", run(found, "--version")) if found else []
    return shown, Path(str(found)).resolve().parent


def _from_path(wanted: str) -> Path:
    shown, folder = _on_path()
    return _keep(_best(wanted, shown, "on PATH"), folder)


def _in_debian() -> dict[str, str]:
    return {package.split("-")[0]: package for package in debian.available("etcd-server")}


def _from_debian(wanted: str) -> Path:
    offered = _in_debian()
    version = _best(wanted, offered, "in Debian")
    root = debian.debian(*(f"etcd-{part}={offered[version]}" for part in ("server", "client")))
    try:
        return _keep(version, root / "usr" / "bin")
    finally:
        shutil.rmtree(root)


def _from_release(wanted: str) -> Path:
    version = _best(wanted, [wanted, *map(str, versions.NEWEST)], "to download")
    say(f"downloading etcd {version}")
    try:
        return install(version, ETCD, Downloads(), _no_mirror)
    except AgentError as error:
        raise Unavailable(str(error)) from None


def _no_mirror(url: str) -> NoReturn:
    raise Unavailable(f"{url} is not an official release")


_READY_MADE = (_installed, _from_path, _from_debian, _from_release)


def _from_go(wanted: str) -> Path:
    module = f"etcd-{wanted.rpartition('.')[0]}"
    if not (go.MODULES / module).exists() or go.pinned(module, _SERVER) != wanted:
        raise Unavailable(f"tools/go does not pin etcd {wanted}")
    with tempfile.TemporaryDirectory(dir=TOOLS) as scratch:
        go.build(module, Path(scratch))
        Path(scratch, "server").rename(Path(scratch, "etcd"))
        return _keep(wanted, Path(scratch))


def _given_up_on(version: str) -> Path:
    """This file says that its download failed. A package with a newer default tries afresh."""
    return ETCD / f".{version}.unavailable"


def _settled_for(wanted: str) -> Path:
    if not _given_up_on(wanted).exists() or not (nearest := versions.best(_kept())):
        raise Unavailable("no etcd is installed yet")
    return ETCD / nearest


def _nearest(_wanted: str) -> Path:
    offered = _kept()
    with contextlib.suppress(Unavailable):
        offered += _on_path()[0]
    with contextlib.suppress(Unavailable):
        offered += _in_debian()
    reasons = []
    while nearest := versions.best(offered):
        try:
            return _first(nearest, _installed, _from_path, _from_debian)
        except Unavailable as error:
            reasons.append(str(error))
            offered = [version for version in offered if version != nearest]
    raise Unavailable("\n".join(["no other release is on PATH or in Debian", *reasons]))


def _keep(version: str, source: Path) -> Path:
    programs = _PROGRAMS[: 2 if version.startswith("3.4.") else 3]
    # A build for a newer C library than this machine's does not start.
    run(source / "etcd", "--version")
    if not all((source / program).exists() for program in programs):
        raise Unavailable(f"{source} lacks one of {', '.join(programs)}")
    partial = ETCD / f".{version}"
    partial.mkdir(parents=True, exist_ok=True)
    for program in programs:
        shutil.copy(source / program, partial)
    return partial.rename(ETCD / version)
