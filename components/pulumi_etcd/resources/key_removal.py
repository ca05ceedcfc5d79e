"""How the guard refuses to drop an encryption key that some backup still needs."""

from __future__ import annotations

from collections.abc import Callable

from pulumi.output import contains_unknowns

from etcd_bootstrap.formats.status import Status
from pulumi_etcd.resources.provider import Props

KEY_IDS = "encryptionKeys"
"""The guard's input that lists the keys by their IDs."""


def refusal(olds: Props, news: Props, statuses: Callable[[], list[Status]]) -> str:
    """Return why the keys may not change as asked, or ""."""
    kept = news.get(KEY_IDS, [])
    if contains_unknowns(kept):  # They are checked again, before anything uses them.
        return ""
    dropped = [key for key in olds.get(KEY_IDS, ()) if key not in kept]
    if dropped and statuses():
        needed = {key for status in statuses() for key in status.encryption_keys}
        dropped = [key for key in dropped if key in needed]
        cause = "backups in the store, or in copy_to, still need it"
    else:
        cause = "no status can be read that shows which backups still need it"
    if not dropped:
        return ""
    return (
        f"backups.encryption_keys cannot drop the key {' or '.join(dropped)}: {cause}. Put it back "
        "after the new key, until `pulumi-etcd status` no longer lists it. To give those backups "
        f"up, run `pulumi up --replace '**::{news['name']}'`."
    )
