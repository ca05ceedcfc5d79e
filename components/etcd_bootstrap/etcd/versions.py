"""Which etcd releases are supported, what each can do, and which may follow which."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

Minor = tuple[int, int]


@dataclass(frozen=True, order=True)
class Version:
    minor: Minor
    """(3, 5) for 3.5.30."""
    patch: int

    def __str__(self) -> str:
        return f"{series(self.minor)}.{self.patch}"

    @property
    def major(self) -> int:
        return self.minor[0]


@dataclass(frozen=True)
class _Patches:
    """The patch numbers that matter in one minor version."""

    oldest: int
    newest: int
    bump: int = 0
    """The first patch whose restore can raise the revision."""
    defrag: int = 0
    """The first patch whose online defragmentation cannot lose a write."""
    upgrade: int = 0
    """The first patch that can upgrade to the next minor version, or be downgraded to from it."""
    downgrade: int | None = None
    """The first patch that can prepare its data for the previous minor version. None: none can."""


_SUPPORTED = {
    (3, 4): _Patches(oldest=22, newest=45, bump=27, defrag=38),
    (3, 5): _Patches(oldest=6, newest=37, bump=10, defrag=23, upgrade=32),
    (3, 6): _Patches(oldest=0, newest=18, defrag=5, upgrade=11, downgrade=0),
    (3, 7): _Patches(oldest=0, newest=5, downgrade=2),
}
NEWEST = tuple(Version(minor, patches.newest) for minor, patches in _SUPPORTED.items())
"""The newest known release of each supported minor version."""
DEFAULT = max(NEWEST)
"""The version used while `version` is unset, if the settings allow it and it is available."""


def parse(text: str) -> Version:
    match = re.fullmatch(r"[vV]?(\d+)\.(\d+)\.(\d+)", text.strip(), re.ASCII)
    if match:
        return Version((int(match[1]), int(match[2])), int(match[3]))
    named = [minor for minor in _SUPPORTED if text.strip().lstrip("vV") == series(minor)]
    example = newest(named[0]) if named else DEFAULT
    raise ValueError(f"{text!r} is not an etcd version: give three numbers, such as {example}")


def minor(text: str) -> Minor:
    return parse(text).minor


def check(text: str, checksums: Collection[str] = ()) -> Version:
    """Parse the version, and raise ValueError unless a cluster may run it.

    `checksums` names the archives for which the user gave a checksum. That allows a patch release
    that is newer than this package.
    """
    version = parse(text)
    patches = _SUPPORTED.get(version.minor)
    if patches is None:
        ranges = ", ".join(f"{Version(m, p.oldest)} to {newest(m)}" for m, p in _SUPPORTED.items())
        raise ValueError(f"etcd {version} is not supported: choose from {ranges}")
    if version.patch < patches.oldest:
        raise ValueError(
            f"etcd {version} is unsafe: releases before {Version(version.minor, patches.oldest)} "
            f"have bugs that can leave members with different data. Use {newest(version.minor)}"
        )
    has_checksum = any(name.startswith(f"etcd-v{version}-") for name in checksums)
    if version.patch > patches.newest and not has_checksum:
        raise ValueError(
            f"etcd {version} is unknown to this release of pulumi-etcd: use "
            f"{newest(version.minor)}, upgrade pulumi-etcd, or give its archive's checksum"
        )
    return version


def best(available: Iterable[str], checksums: Collection[str] = ()) -> str:
    """Return the newest of these versions that suits a new cluster, or "" if none does.

    3.4 is never chosen, since it cannot restore a backup unaided.
    """
    usable = []
    for text in available:
        with contextlib.suppress(ValueError):
            usable.append(check(text, checksums))
    return str(max((version for version in usable if version.minor > (3, 4)), default=""))


def step_error(old: str, new: str, serves_v2: bool = False) -> str:
    """Return why a running cluster cannot go from `old` to `new`, or "" if it can."""
    start, end = parse(old), parse(new)
    if start.minor == end.minor:
        return ""
    refusal = f"version {end} cannot follow {start}"
    if start.major != end.major:
        return (
            f"{refusal}: etcd {start.major} and etcd {end.major} store data differently. "
            f"Keep version {start}, make a second cluster, and copy the keys to it"
        )
    if end < start:
        cause = _downgrade_error(start, end)
        return f"{refusal}: {cause}" if cause else ""
    if serves_v2 and not has_v2(new):
        return (
            f"{refusal} while v2_api is on: a v2 request would crash the members that have moved. "
            "Delete the v2 keys, turn v2_api off with one `pulumi up`, and upgrade with the next"
        )
    # The versions that the cluster must run on the way.
    stops = [
        Version(minor, max(patches.upgrade, patches.oldest))
        for minor, patches in _SUPPORTED.items()
        if start.minor < minor < end.minor
        or (minor == start.minor and start.patch < patches.upgrade)
    ]
    if not stops:
        return ""
    cause = (
        "etcd upgrades one minor version at a time"
        if end.minor[1] - start.minor[1] > 1
        else f"only {stops[0]} and later prepare the data for {series(end.minor)}"
    )
    path = ", then ".join(f"{stop} or a later {series(stop.minor)}" for stop in stops)
    return f"{refusal}: {cause}. Set version to {path} first"


def _downgrade_error(start: Version, end: Version) -> str:
    """Return why a cluster cannot go back from `start` to an older minor version, or ""."""
    first_patch = _SUPPORTED[start.minor].downgrade if start.minor in _SUPPORTED else None
    if first_patch is None:
        return (
            f"etcd {series(start.minor)} cannot go back a minor version in place. Keep a "
            f"{series(start.minor)} version, or seed a new cluster from a backup that "
            f"etcd {series(end.minor)} took"
        )
    if start.patch < first_patch:
        first = Version(start.minor, first_patch)
        return f"only {first} and later can go back. Set version to {first} or a later one first"
    before = (start.major, start.minor[1] - 1)
    stop = Version(before, _SUPPORTED[before].upgrade)
    if end.minor < before:
        return f"etcd goes back one minor version at a time. Set version to {newest(before)} first"
    if end < stop:
        return f"only {stop} and later can take over its data. Use {newest(before)}"
    return ""


def can_bump(version: str) -> bool:
    """Return whether this version's restore has `--bump-revision` and `--mark-compacted`."""
    parsed = parse(version)
    return parsed.patch >= _patches(parsed).bump


def safe_online_defrag(version: str) -> bool:
    parsed = parse(version)
    return parsed.patch >= _patches(parsed).defrag


def hides_downgrade(version: str) -> bool:
    """Return whether a downgrade can lead to this version, whose status does not show one."""
    parsed = parse(version)
    return parsed.minor == (3, 5) and parsed.patch >= _patches(parsed).upgrade


def has_v2(version: str) -> bool:
    """Return whether this version can serve the v2 API."""
    return parse(version).minor < (3, 6)


def _patches(version: Version) -> _Patches:
    if version.minor not in _SUPPORTED:
        raise ValueError(f"etcd {version} is not supported")
    return _SUPPORTED[version.minor]


def series(minor: Minor) -> str:
    return f"{minor[0]}.{minor[1]}"


def newest(minor: Minor) -> Version:
    return Version(minor, _SUPPORTED[minor].newest)


def can_diverge(version: str) -> bool:
    """Return whether a transaction whose read fails can leave members with different data.

    `etcd.files.transactions` explains the bug.
    """
    return minor(version) < (3, 7)
