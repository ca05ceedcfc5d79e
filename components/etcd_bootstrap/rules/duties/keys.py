"""Trying out the encryption keys on each machine, and which keys the two stores still need."""

from __future__ import annotations

from etcd_bootstrap.rules.model.jobs import CopyToSecondStore, Inspection, TryKeys
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import encoding


def try_out(view: View) -> TryKeys | None:
    """Each agent tries the keys once, and again whenever the settings list others."""
    wanted, job = TryKeys(view.settings.backups.key_ids), view.job(TryKeys)
    due = wanted.key_ids and (job.duty != wanted or job.error) and job.may_run_again
    return wanted if due else None


def usable(view: View) -> tuple[str, ...]:
    """The keys that this agent has tried with success, and still has."""
    tried = view.job(TryKeys).result or ()
    return tuple(key_id for key_id in view.settings.backups.key_ids if key_id in tried)


def failure(view: View) -> str:
    """Return why this machine cannot use the keys in the settings, or ""."""
    error = view.job(TryKeys).error if view.settings.backups.key_ids else ""
    return error and f"I cannot encrypt or decrypt backups ({error})"


def needed(view: View, inspection: Inspection) -> tuple[str, ...]:
    """The keys of all that either store holds, and the key in force.

    While nothing is known of the second store, it may need any key in the settings.
    """
    policy, copying = view.settings.backups, view.job(CopyToSecondStore)
    found = {
        *inspection.catalog.key_ids,
        *inspection.set_aside_keys,
        encoding.in_force(view).key_id,
    }
    if policy.copy_to:
        same_store = (
            isinstance(copying.duty, CopyToSecondStore) and copying.duty.url == policy.copy_to
        )
        known = copying.result if same_store and not copying.error else None
        found.update(known.key_ids if known else policy.key_ids)
    return tuple(sorted(found - {""}))


def missing(view: View) -> str:
    """Return a sentence about the keys that a store needs and the settings lack, or ""."""
    stored = view.me.protection.key_ids if view.me.protection else ()
    lacking = " and ".join(key for key in stored if key not in view.settings.backups.key_ids)
    fix = "put it in backups.encryption_keys to restore them"
    return lacking and f"some backups need the encryption key {lacking}: {fix}"
