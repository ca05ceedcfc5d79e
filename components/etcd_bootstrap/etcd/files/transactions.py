"""Detects transactions that one member may have refused while the others applied them.

Before etcd 3.7, only the member whose client waits for the answer checks a transaction's top-level
reads. The others drop them unchecked, and so does a replay. So a read at a compacted or a future
revision, or one that the user's roles forbid, stops the transaction's writes on that one member
alone. See https://github.com/etcd-io/etcd/issues/18667.
"""

from __future__ import annotations

from pathlib import Path

from etcd_bootstrap.errors import Damaged
from etcd_bootstrap.etcd.files import bolt, contents
from etcd_bootstrap.etcd.files.wal import Entry
from etcd_bootstrap.net.grpc.protobuf import Message, Table, decode

_READ = {"key": (1, bytes), "end": (2, bytes), "revision": (4, int)}
_OPERATION = {
    "reads": (1, [_READ]),
    "puts": (2, [bytes]),
    "deletes": (3, [bytes]),
    "nested": (4, [bytes]),
}
_TRANSACTION: Table = {
    "compare": (1, [{"key": (3, bytes), "end": (64, bytes)}]),
    "success": (2, [_OPERATION]),
    "failure": (3, [_OPERATION]),
}
_REQUEST: Table = {
    "transaction": (6, bytes),
    "header": (100, {"id": (1, int), "user": (2, bytes), "auth_revision": (3, int)}),
}
_USER = {"roles": (3, [bytes])}
_ROLE = {"permissions": (2, [{"kind": (1, int), "key": (2, bytes), "end": (3, bytes)}])}
_WRITE_ONLY = 1
_TAG = b"\x32"
"""The first byte of a request that is a transaction."""


def may_be_refused(entry: Entry, member_id: int, database: Path, revision: int) -> bool:
    """Return whether the member may have refused this entry, which a replay would apply.

    `database` is that member's, and `revision` is one that it had reached before the entry.
    """
    if not entry.data.startswith(_TAG):
        return False
    request = decode(_REQUEST, entry.data)
    # A request's ID starts with the last two bytes of the ID of the member that proposed it.
    if request.header.id >> 48 != member_id & 0xFFFF:
        return False
    transaction = decode(_TRANSACTION, request.transaction)
    operations = (*transaction.success, *transaction.failure)
    reads = [read for operation in operations for read in operation.reads]
    if not (reads and any(op.puts or op.deletes or op.nested for op in operations)):
        return False
    revisions = [read.revision for read in reads if 0 < read.revision < 2**63]
    # Every member checks the right to read the compared ranges, so those cannot differ.
    ranges = {(r.key, r.end) for r in reads} - {(c.key, c.end) for c in transaction.compare}
    try:
        if revisions and (
            min(revisions) < contents.compacted(database) or max(revisions) > revision
        ):
            return True
        if not (ranges and request.header.user):
            return False
        return not _may_read(database, request.header, ranges)
    except (Damaged, OSError, ValueError):  # The file changed while it was read.
        return True


def _may_read(database: Path, header: Message, ranges: set[tuple[bytes, bytes]]) -> bool:
    """Return whether the request's user may read all these ranges.

    Returns False too if users or roles have changed since, as nothing shows what they were then.
    """
    auth_revision = int.from_bytes(bolt.value(database, b"auth", b"authRevision"), "big")
    if auth_revision != header.auth_revision:
        return False
    if not bolt.auth_flag_offset(database):
        return True
    roles = decode(_USER, bolt.value(database, b"authUsers", header.user)).roles
    stored = (decode(_ROLE, bolt.value(database, b"authRoles", role)) for role in roles)
    granted = [perm for role in stored for perm in role.permissions if perm.kind != _WRITE_ONLY]
    covered = (any(_covers(perm.key, perm.end, *wanted) for perm in granted) for wanted in ranges)
    return b"root" in roles or all(covered)


def _covers(start: bytes, end: bytes, key: bytes, key_end: bytes) -> bool:
    """Return whether the range from `start` to `end` includes that from `key` to `key_end`.

    An empty end means a single key, and a zero byte means that the range has no end.
    """
    if end == b"\0" or key_end == b"\0":
        return start <= key and end == b"\0"
    return start <= key and (key_end or key + b"\0") <= (end or start + b"\0")
