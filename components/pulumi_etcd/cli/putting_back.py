"""Writing old keys to the running cluster, within whatever limits its etcd has."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd import messages
from etcd_bootstrap.etcd.client import Client, Rejected
from pulumi_etcd.cli.differences import Difference
from pulumi_etcd.cli.errors import CommandError

_BATCH_KEYS = 64
"""By default etcd takes 128 operations in a transaction, nested ones included."""
_BATCH_BYTES = 1 << 19
"""By default etcd takes 1.5 MiB in a request."""
# With these gRPC codes nothing was written, and the cause may lie in only some of the keys.
_INVALID_ARGUMENT = 3
_PERMISSION_DENIED = 7
_RESOURCE_EXHAUSTED = 8
_REMEDIES = {
    "too large": "raise max-request-bytes in etcd_settings",
    "larger than max": "raise max-request-bytes in etcd_settings",
    "permission denied": "choose a --client that may write it",
    "space exceeded": "make room, or raise quota",
}
Wrote = Callable[[int], None]
"""Is given the revision of each write that is made."""


def put_back(etcd: Client, wanted: Sequence[Difference], wrote: Wrote = lambda _: None) -> None:
    """Write the changes. A key that etcd refuses holds up no other, and is an error at the end."""
    done = refused = 0
    try:
        for batch in _batches(wanted):
            for change, outcome in _write(etcd, batch, wrote):
                if isinstance(outcome, Rejected):
                    refused += 1
                    print(f"! {change.shown} cannot be put back: {_explained(outcome)}")
                elif outcome:
                    done += 1
                else:
                    print(f"! {change.shown} is left alone: it or its lease has changed meanwhile")
    except EtcdError as error:
        raise CommandError(
            f"stopped after {done} of {len(wanted)} keys: {error}. It is safe to run again"
        ) from None
    print(f"{done} of {len(wanted)} keys are as they were. Their revisions are new.")
    if refused:
        raise CommandError(
            f"etcd refused {refused} of {len(wanted)} keys, which are named above with the cause. "
            "Mend that, and run this again"
        )


def _write(
    etcd: Client, batch: Sequence[Difference], wrote: Wrote
) -> Iterator[tuple[Difference, bool | Rejected]]:
    """Write a batch, and yield each key with whether it was written, or with etcd's refusal.

    A batch that etcd refuses is split in half until the keys at fault are found.
    """
    try:
        written, revision = _transact(etcd, batch)
    except Rejected as error:
        if "lease not found" in str(error):
            yield from ((change, False) for change in batch)
        elif error.code not in (_INVALID_ARGUMENT, _PERMISSION_DENIED, _RESOURCE_EXHAUSTED):
            raise
        elif len(batch) == 1:
            yield batch[0], error
        else:
            yield from _write(etcd, batch[: len(batch) // 2], wrote)
            yield from _write(etcd, batch[len(batch) // 2 :], wrote)
    else:
        if any(written):
            wrote(revision)
        yield from zip(batch, written, strict=True)


def _transact(etcd: Client, batch: Sequence[Difference]) -> tuple[list[bool], int]:
    """Return whether each change was made, and the revision after them."""
    if len(batch) == 1:
        # One key is sent without nesting, so that it fits even the lowest max-txn-ops.
        reply = etcd.call("KV/Txn", _guarded(batch[0]))
        return [bool(reply.succeeded)], reply.header.revision
    reply = etcd.call("KV/Txn", {"success": [{"request_txn": _guarded(each)} for each in batch]})
    return [bool(each.response_txn.succeeded) for each in reply.responses], reply.header.revision


def _explained(error: Rejected) -> str:
    remedy = next((fix for words, fix in _REMEDIES.items() if words in str(error)), "")
    return f"{error}. The fix: {remedy}" if remedy else str(error)


def _guarded(change: Difference) -> dict[str, Any]:
    """Return a transaction that makes the change only if the key has not changed meanwhile."""
    unchanged = {"target": messages.COMPARE_MOD, "key": change.key, "mod_revision": change.revision}
    put = change.then and {
        "key": change.key,
        "value": change.then.value,
        "lease": change.then.lease,
    }
    operation = {"request_put": put} if put else {"request_delete_range": {"key": change.key}}
    return {"compare": [unchanged], "success": [operation]}


def _batches(wanted: Sequence[Difference]) -> Iterator[list[Difference]]:
    """Split the changes into batches that fit etcd's default limits.

    All the keys of a batch have the same lease, since one lease that has just ended fails the whole
    transaction.
    """

    def lease(change: Difference) -> int:
        return change.then.lease if change.then else 0

    batch: list[Difference] = []
    size = 0
    for change in sorted(wanted, key=lease):
        change_size = 2 * len(change.key) + len(change.then.value if change.then else b"")
        full = len(batch) >= _BATCH_KEYS or size + change_size > _BATCH_BYTES
        if batch and (full or lease(change) != lease(batch[0])):
            yield batch
            batch, size = [], 0
        batch.append(change)
        size += change_size
    yield batch
