"""The releases that the promises are tested against, taken from git's history."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from pathlib import Path

from tools.folder import ROOT, TOOLS, Unavailable, lock, run


@dataclass(frozen=True)
class Release:
    commit: str
    etcd: str
    """What it gives a new cluster."""

    def __str__(self) -> str:
        return self.commit[:7]


LATEST = Release("c9bddf5e03ef2c9daeeeacc7f096773c27bde1cc", "3.6.14")
"""Its names must be kept, and its stored data must open."""
FIRST = Release("39302a2c0447f24f049aa9c6c548a31f4a72c237", "3.5.30")
"""Its stored data must still open. Its agent ships no log."""
ETCD = FIRST.etcd
"""The etcd for tests that run the agent of `source()`."""
_UV = ("sh", str(ROOT / "tools" / "uv.sh"))
_PINS = "pins.txt"


def source(release: Release = FIRST) -> Path:
    """A folder with the release's files."""
    target = TOOLS / f"release-{release}"
    with lock("release"):
        if not target.exists():
            with tempfile.TemporaryDirectory(dir=TOOLS) as scratch:
                _unpack(release, Path(scratch, "files")).rename(target)
    return target


def _unpack(release: Release, folder: Path) -> Path:
    archive = folder.with_suffix(".tar")
    try:
        run("git", "archive", f"--output={archive}", release.commit, cwd=ROOT)
    except Unavailable as error:
        raise Unavailable(
            f"the release, commit {release}, cannot be read from the history of {ROOT}. "
            f"A shallow clone needs `git fetch --unshallow`. {error}"
        ) from None
    folder.mkdir()
    run("tar", "-xf", archive, cwd=folder)
    pins = ("--frozen", "--all-extras", "--no-emit-project", "--no-hashes")
    run(*_UV, "export", *pins, f"--output-file={_PINS}", cwd=folder)
    return folder


def install(release: Release, venv: Path, python: str, *extras: str) -> None:
    """Make a virtualenv that has the release, with the dependencies that it locked."""
    run(*_UV, "venv", "--no-project", "--python", python, venv)
    # Pulumi asks pip which packages a program has.
    files = source(release)
    _add(venv, files, extras, f"--constraints={files / _PINS}", "pip")


def upgrade(venv: Path, *extras: str) -> None:
    """Put this checkout's package in its place, as a copy and not as a link."""
    _add(venv, ROOT, extras, "--reinstall-package=pulumi-etcd")


def _add(venv: Path, project: Path, extras: tuple[str, ...], *more: str) -> None:
    package = f"pulumi-etcd[{','.join(extras)}] @ {project.as_uri()}"
    run(*_UV, "pip", "install", "--python", venv / "bin" / "python", *more, package, cwd=venv)
