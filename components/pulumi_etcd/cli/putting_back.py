"""Writing old keys to the running cluster, within whatever limits its etcd has."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd import messages
from etcd_bootstrap.etcd.client import Client, Rejected
from pulumi_etcd.cli.differences import Difference
from pulumi_etcd.cli.errors import CommandError

_BATCH_KEYS, _BATCH_BYTES = 64, 1 << 19
"""By default etcd takes 128 operations, nested ones included, and 1.5 MiB in a request."""
_INVALID_ARGUMENT, _PERMISSION_DENIED, _RESOURCE_EXHAUSTED = 3, 7, 8
"""The gRPC codes of a refusal that wrote nothing, and that other keys may not meet."""
_REMEDIES = {
    "too large": "raise max-request-bytes in etcd_settings",
    "larger than max": "raise max-request-bytes in etcd_settings",
    "permission denied": "choose a --client that may write it",
    "space exceeded": "make room, or raise quota",
}


def put_back(etcd: Client, wanted: Sequence[Difference]) -> None:
    """A key that etcd refuses holds back no other, and is an error at the end."""
    done = refused = 0
    try:
        for batch in _batches(wanted):
            for one, outcome in _write(etcd, batch):
                if isinstance(outcome, Rejected):
                    refused += 1
                    print(f"! {one.shown} cannot be put back: {_explained(outcome)}")
                elif outcome:
                    done += 1
                else:
                    print(f"! {one.shown} is left alone: it or its lease has changed meanwhile")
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
    etcd: Client, batch: Sequence[Difference]
) -> Iterator[tuple[Difference, bool | Rejected]]:
    """Each key, with whether it was written or why it cannot be. A refused batch is halved."""
    try:
        written = _transact(etcd, batch)
    except Rejected as error:
        if "lease not found" in str(error):
            yield from ((one, False) for one in batch)
        elif error.code not in (_INVALID_ARGUMENT, _PERMISSION_DENIED, _RESOURCE_EXHAUSTED):
            raise
        elif len(batch) == 1:
            yield batch[0], error
        else:
            yield from _write(etcd, batch[: len(batch) // 2])
            yield from _write(etcd, batch[len(batch) // 2 :])
    else:
        yield from zip(batch, written, strict=True)


def _transact(etcd: Client, batch: Sequence[Difference]) -> list[bool]:
    if len(batch) == 1:
        # Without nesting, it fits the lowest limit on operations.
        return [bool(etcd.call("KV/Txn", _guarded(batch[0])).succeeded)]
    request = {"success": [{"request_txn": _guarded(one)} for one in batch]}
    return [bool(reply.response_txn.succeeded) for reply in etcd.call("KV/Txn", request).responses]


def _explained(error: Rejected) -> str:
    remedy = next((fix for words, fix in _REMEDIES.items() if words in str(error)), "")
    return f"{error}. The fix: {remedy}" if remedy else str(error)


def _guarded(one: Difference) -> dict[str, Any]:
    unchanged = {"target": messages.COMPARE_MOD, "key": one.key, "mod_revision": one.revision}
    put = one.then and {"key": one.key, "value": one.then.value, "lease": one.then.lease}
    operation = {"request_put": put} if put else {"request_delete_range": {"key": one.key}}
    return {"compare": [unchanged], "success": [operation]}


def _batches(wanted: Sequence[Difference]) -> Iterator[list[Difference]]:
    """Each has one lease, since a lease that has just ended fails its whole transaction."""

    def lease(one: Difference) -> int:
        return one.then.lease if one.then else 0

    batch: list[Difference] = []
    size = 0
    for one in sorted(wanted, key=lease):
        needs = 2 * len(one.key) + len(one.then.value if one.then else b"")
        full = len(batch) >= _BATCH_KEYS or size + needs > _BATCH_BYTES
        if batch and (full or lease(one) != lease(batch[0])):
            yield batch
            batch, size = [], 0
        batch.append(one)
        size += needs
    yield batch
