"""The releases from which the guard chooses while `version` is unset.

The program knows the settings and the guard's provider knows the cluster, so the program sends
this along with the guard's inputs. It is not kept in the state.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from etcd_bootstrap.etcd import checksums, versions
from pulumi_etcd.arguments.spec import Spec


@dataclass(frozen=True)
class Offer:
    releases: list[str]
    """The candidate releases, newest first."""
    refusals: dict[str, str]
    """For each release that the settings rule out, the reason."""
    fallback: str
    """What a new cluster runs if nothing is known of what its mirror holds."""
    at_hand: list[str]
    """The releases that need no download."""
    may_download: bool
    """False if the members run on this computer, which has a suitable build, and no mirror is
    set."""
    runs_here: bool
    """Whether the members run on this computer, and so need the archive for its system."""
    mirror: Any
    """An Output in the program, and text in the provider. A preview may not know it yet."""
    checksums: dict[str, str]
    flags: dict[str, str]
    size: float
    renew_before: float

    @property
    def allowed(self) -> list[str]:
        return [release for release in self.releases if release not in self.refusals]


def offer_for(spec: Spec, at_hand: Iterable[str] | None = None) -> Offer:
    """Make the offer. `at_hand` lists the releases on this computer, if the members run on it."""
    has_mirror = not isinstance(spec.mirror, str) or bool(spec.mirror)
    builds = _supported(at_hand or (), spec)
    with_checksums = _supported(re.findall(r"etcd-v([\d.]+)-", " ".join(spec.checksums)), spec)
    # A mirror may hold only older releases, so offer those in our table of checksums too.
    listed = checksums.newest_listed() if has_mirror else []
    releases = _supported([*map(str, versions.NEWEST), *builds, *with_checksums, *listed], spec)
    refusals = {release: why for release in releases if (why := spec.refusal_of(release))}

    def best(candidates: list[str]) -> str:
        return versions.best(
            (candidate for candidate in candidates if candidate not in refusals), spec.checksums
        )

    if has_mirror:
        # If the user gives checksums for some archives, the mirror may hold no others.
        fallback = next((r for r in with_checksums if r not in refusals), best(builds))
    else:
        fallback = best(builds)
    newest = next((r for r in releases if r not in refusals), str(versions.DEFAULT))
    return Offer(
        releases=releases,
        refusals=refusals,
        fallback=fallback or newest,
        at_hand=builds,
        may_download=has_mirror or not best(builds),
        runs_here=at_hand is not None,
        mirror=spec.mirror,
        checksums=spec.checksums,
        flags=spec.flags,
        size=spec.size,
        renew_before=spec.tls.renew_before,
    )


def _supported(releases: Iterable[str], spec: Spec) -> list[str]:
    """Return the releases that a cluster may run, newest first."""
    found = set()
    for release in releases:
        with contextlib.suppress(ValueError):
            found.add(versions.check(release, spec.checksums))
    return [str(version) for version in sorted(found, reverse=True)]
