"""`pulumi-etcd restore --prefix`: putting keys back in the running cluster, as a client."""

from __future__ import annotations

import collections
import contextlib
import functools
import ssl
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from etcd_bootstrap.archive.rebuilding import Goal
from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd import messages
from etcd_bootstrap.etcd.client import Client, KeyValue, Rejected, prefix_range
from etcd_bootstrap.host import files
from pulumi_etcd.cli import backups, differences, env, points
from pulumi_etcd.cli.differences import Difference
from pulumi_etcd.cli.display import say
from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.cli.ordering import confirm
from pulumi_etcd.cli.target import Target

_TIMEOUT = 30.0
_PAGE = 500
_BATCH_KEYS, _BATCH_BYTES = 64, 1 << 19
"""etcd takes 128 operations, nested ones included, and 1.5 MiB in a request."""


def undo(
    target: Target, prefix: str, point: Goal | str, client: str | None, dry_run: bool, yes: bool
) -> None:
    """`point` may be a backup's name."""
    with points.scratch() as file, _connected(target, client, file.parent / "tls") as etcd:
        _require_rights(etcd, prefix)
        if isinstance(point, Goal):
            points.make(target, point, file)
        else:
            files.write(file, backups.checked(target, backups.named(target, point), "Downloading"))
        then = differences.keys_in(file, prefix.encode())
        lives = functools.cache(functools.partial(_lives, etcd))
        found = differences.between(then, _keys(etcd, prefix), lives)
        print(*found, sep="\n", end="\n" * bool(found))
        wanted = [difference for difference in found if difference.wanted]
        signs = collections.Counter(difference.kind.value[0] for difference in found)
        say(
            f"{signs['+']} to put back, {signs['~']} to change, {signs['-']} to delete, and "
            f"{signs['!']} left as they are for their leases. {len(then)} keys were there then."
        )
        if dry_run or not wanted:
            return
        if not yes:
            confirm(target)
        _apply(etcd, wanted)


@contextlib.contextmanager
def _connected(target: Target, client: str | None, folder: Path) -> Iterator[Client]:
    access = env.access_for(target, client, folder)
    context = ssl.create_default_context(cafile=access.ca)
    context.load_cert_chain(access.cert, access.key)
    context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    for url in map(urlsplit, access.endpoints):
        with contextlib.closing(
            Client(url.hostname or "", url.port or 0, context, _TIMEOUT)
        ) as etcd:
            if etcd.has_quorum(5.0):
                yield etcd
                return
    raise CommandError(
        f"--prefix writes as a client, and no member serves this computer at "
        f"{', '.join(access.endpoints)}: run it where clients run"
    )


def _require_rights(etcd: Client, prefix: str) -> None:
    """Before the replay, which may be long."""
    start, end = prefix_range(prefix)
    try:
        etcd.call("KV/Range", {"key": start, "range_end": end, "count_only": True})
    except Rejected as error:
        raise CommandError(f"{error}: choose a --client that may write {prefix!r}") from None


def _keys(etcd: Client, prefix: str) -> Iterator[KeyValue]:
    (start, end), revision = prefix_range(prefix), 0
    while True:
        asked = {"key": start, "range_end": end, "limit": _PAGE, "revision": revision}
        page = etcd.call("KV/Range", asked)
        yield from (KeyValue(kv.key, kv.value, kv.mod_revision, kv.lease) for kv in page.kvs)
        if not page.more:
            return
        start, revision = page.kvs[-1].key + b"\0", revision or page.header.revision


def _lives(etcd: Client, lease: int) -> bool:
    return bool(etcd.call("Lease/LeaseTimeToLive", {"ID": lease}).grantedTTL)


def _apply(etcd: Client, wanted: Sequence[Difference]) -> None:
    done = 0
    for batch in _batches(wanted):
        try:
            request = {"success": [{"request_txn": _guarded(one)} for one in batch]}
            made = [r.response_txn.succeeded for r in etcd.call("KV/Txn", request).responses]
        except EtcdError as error:
            if "lease not found" not in str(error):
                raise CommandError(
                    f"stopped after {done} of {len(wanted)} keys: {error}. It is safe to run again"
                ) from None
            made = [False] * len(batch)
        done += sum(made)
        for one in (one for one, succeeded in zip(batch, made, strict=True) if not succeeded):
            print(f"! {one.shown} is left alone: it or its lease has changed meanwhile")
    print(f"{done} of {len(wanted)} keys are as they were. Their revisions are new.")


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
