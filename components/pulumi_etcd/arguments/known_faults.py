"""What is known to go wrong in etcd releases that a cluster may run all the same."""

from __future__ import annotations

from collections.abc import Iterator

from etcd_bootstrap.etcd import versions

_FIXED_PATCHES = {(3, 5): 37, (3, 6): 18, (3, 7): 5}
"""For each minor version, the first patch release that is known to have two fixes: it checks the
end of a permission's range, and it syncs a defragmented file."""


def warnings(text: str) -> Iterator[str]:
    """Yield a warning for each known fault of this release, with how to avoid it."""
    version = versions.parse(text)
    newest = versions.newest(version.minor)
    if version.minor < (3, 7):
        yield (
            f"etcd {version} leaves members with different data after a transaction that writes "
            "and has a top-level read which fails: one at a compacted or future revision, or one "
            "that the client's role forbids (etcd#18667). etcd 3.7 mends it. Until you run that, "
            "keep such reads out of transactions that write, or put them in a nested transaction"
        )
    if version.minor == (3, 4):
        yield f"etcd 3.4 gets no more fixes: move to {versions.newest((3, 5))}"
    elif version.patch < _FIXED_PATCHES[version.minor]:
        yield (
            f"etcd {version} may lack two fixes that {newest} has: one to the check of where a "
            "permission's range of keys ends, and one that syncs a defragmented database to the "
            f"disk. Use {newest}"
        )
    if version.minor == (3, 6) and version.patch < 4:
        yield (
            f"etcd {version} can crash for good on replaying the promotion of a member since "
            f"removed: use {newest}"
        )
    if version.minor == (3, 6) and version.patch < 11:
        yield (
            f"etcd {version} adds no member while another is down, so it heals slowly or not at "
            f"all: use {newest}"
        )
