"""`pulumi-etcd restore --prefix`: putting keys back in the running cluster, as a client."""

from __future__ import annotations

import collections
import contextlib
import functools
import ssl
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from etcd_bootstrap.archive.plans import Goal
from etcd_bootstrap.etcd.client import Client, KeyValue, Rejected, prefix_range
from etcd_bootstrap.host import files
from pulumi_etcd.cli import backups, differences, env, points
from pulumi_etcd.cli.display import say
from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.cli.ordering import confirm
from pulumi_etcd.cli.putting_back import put_back
from pulumi_etcd.cli.target import Target

_TIMEOUT = 30.0
_PAGE_SIZE = 500


def undo(
    target: Target,
    prefixes: Sequence[str],
    point: Goal | str,
    client: str | None,
    dry_run: bool,
    yes: bool,
) -> None:
    """Make the keys under the prefixes what they were at `point`, a moment or a backup's name."""
    prefixes = _outermost(prefixes)
    with points.scratch() as file, _connected(target, client, file.parent / "tls") as etcd:
        for prefix in prefixes:
            _require_rights(etcd, prefix)
        if isinstance(point, Goal):
            points.make(target, point, file)
        else:
            files.write(file, backups.checked(target, backups.named(target, point), "Downloading"))
        then = differences.keys_in(file, *(prefix.encode() for prefix in prefixes))
        is_alive = functools.cache(functools.partial(_lease_is_alive, etcd))
        now = (key for prefix in prefixes for key in _keys(etcd, prefix))
        found = differences.between(then, now, is_alive)
        for difference in found:
            print(difference)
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
        put_back(etcd, wanted)


def _outermost(prefixes: Sequence[str]) -> list[str]:
    """Drop each prefix that another covers, since a key that is read twice would look new."""
    given = set(prefixes)
    return sorted(prefix for prefix in given if not prefix.startswith(tuple(given - {prefix})))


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
                if access.password:
                    etcd.log_in(access.user, access.password)
                yield etcd
                return
    raise CommandError(
        f"--prefix writes as a client, and no member serves this computer at "
        f"{', '.join(access.endpoints)}: run it where clients run"
    )


def _require_rights(etcd: Client, prefix: str) -> None:
    """Fail now, before a replay that may be long, if the client may not read the prefix."""
    start, end = prefix_range(prefix)
    try:
        etcd.call("KV/Range", {"key": start, "range_end": end, "count_only": True})
    except Rejected as error:
        raise CommandError(f"{error}: choose a --client that may write {prefix!r}") from None


def _keys(etcd: Client, prefix: str) -> Iterator[KeyValue]:
    """Yield the running cluster's keys under the prefix, all read at one revision."""
    start, end = prefix_range(prefix)
    revision = 0
    while True:
        request = {"key": start, "range_end": end, "limit": _PAGE_SIZE, "revision": revision}
        page = etcd.call("KV/Range", request)
        yield from (KeyValue(kv.key, kv.value, kv.mod_revision, kv.lease) for kv in page.kvs)
        if not page.more:
            return
        start, revision = page.kvs[-1].key + b"\0", revision or page.header.revision


def _lease_is_alive(etcd: Client, lease: int) -> bool:
    return bool(etcd.call("Lease/LeaseTimeToLive", {"ID": lease}).grantedTTL)
