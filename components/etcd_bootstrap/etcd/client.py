"""etcd's v3 API.

The client speaks gRPC, because etcd's JSON gateway rejects client certificates once auth is on.
"""

from __future__ import annotations

import contextlib
import http.client
import json
import re
import ssl
from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd import messages
from etcd_bootstrap.formats import member as listed
from etcd_bootstrap.formats.agreement import Hash
from etcd_bootstrap.net.grpc.channel import Channel, explained
from etcd_bootstrap.net.grpc.channel import Refused as Refused
from etcd_bootstrap.net.grpc.channel import Rejected as Rejected
from etcd_bootstrap.net.grpc.channel import TimedOut as TimedOut
from etcd_bootstrap.net.grpc.hpack import Header
from etcd_bootstrap.net.grpc.protobuf import Message, decode, encode

_ANY_READ = {"key": "health", "count_only": True}
_COMPACTED = "has been compacted"
_ALARM = re.compile(r"(?:memberID:\s*(\d+)\s+)?alarm:\s*(\w+)")
# etcd gives these errors only after a quorum has confirmed the read, so they prove a quorum.
_AFTER_QUORUM = re.compile("permission denied|user name is empty|corrupt cluster")


@dataclass(frozen=True)
class EtcdStatus:
    member_id: int
    cluster_id: int
    leader: int
    revision: int
    version: str
    db_size: int
    db_in_use: int
    learner: bool
    alarms: tuple[tuple[int, str], ...] = ()
    """The alarms of the whole cluster, each as (member ID, name)."""
    storage_version: str = ""
    """From 3.6: the oldest etcd that can open this member's data.

    It follows the cluster version.
    """
    downgrade_to: str = ""
    term: int = 0
    committed: int = 0
    applied: int = 0
    """`committed` and `applied` are raft log indexes. etcd reads them after it reads `revision`."""


@dataclass(frozen=True)
class Member:
    id: int
    name: str
    """Empty until the member has started."""
    peer_urls: tuple[str, ...]
    client_urls: tuple[str, ...]
    learner: bool


@dataclass(frozen=True)
class KeyValue:
    key: bytes
    value: bytes
    revision: int
    """The revision at which the key last changed."""
    lease: int = 0


class Client:
    """A client of one member, which is safe to share between threads.

    Every failure is an `EtcdError`, and nothing is retried.
    """

    def __init__(
        self, host: str, port: int, context: ssl.SSLContext | None, timeout: float = 2.0
    ) -> None:
        self._channel = Channel(host, port, context)
        self._timeout = timeout
        self._token: list[Header] = []

    def close(self) -> None:
        """Drop the connections. A later call dials again."""
        self._channel.close()

    def call(
        self,
        method: str,
        request: Mapping[str, Any],
        timeout: float | None = None,
        headers: Iterable[Header] = (),
    ) -> Message:
        request_table, reply_table = messages.CALLS[method]
        path, body = f"/etcdserverpb.{method}", encode(request_table, request)
        reply = self._channel.call(path, body, timeout or self._timeout, [*self._token, *headers])
        with explained(self._channel.address):
            return decode(reply_table, reply)

    def log_in(self, user: str, password: str) -> None:
        """Make later calls as this user, until the token expires or any rights change."""
        self._token = []
        reply = self.call("Auth/Authenticate", {"name": user, "password": password})
        self._token = [("token", reply.token)]

    def status(self, timeout: float | None = None) -> EtcdStatus:
        reply = self.call("Maintenance/Status", {}, timeout)
        # The status lists alarms as errors. A call to the Alarm service would add an entry to every
        # member's log.
        alarms = filter(None, map(_ALARM.search, reply.errors))
        return EtcdStatus(
            member_id=reply.header.member_id,
            cluster_id=reply.header.cluster_id,
            leader=reply.leader,
            revision=reply.header.revision,
            version=reply.version,
            db_size=reply.dbSize,
            db_in_use=reply.dbSizeInUse,
            learner=reply.isLearner,
            alarms=tuple(sorted((int(alarm[1] or 0), alarm[2]) for alarm in alarms)),
            storage_version=reply.storageVersion,
            downgrade_to=reply.downgradeInfo.targetVersion,
            term=reply.raftTerm,
            committed=reply.raftIndex,
            applied=reply.raftAppliedIndex,
        )

    def hash(self, revision: int, timeout: float | None = None) -> Hash:
        """Return the hash of the keys' history up to `revision`, or up to now if that is 0.

        The member applies no writes while it hashes.
        """
        reply = self.call("Maintenance/HashKV", {"revision": revision}, timeout)
        return Hash(revision or reply.header.revision, reply.compact_revision, reply.hash)

    def has_quorum(self, timeout: float | None = None) -> bool:
        """Return whether the member answers a linearizable read. This never raises."""
        fail_fast_without_leader = [("hasleader", "true")]
        try:
            self.call("KV/Range", _ANY_READ, timeout, fail_fast_without_leader)
        except EtcdError as error:
            return isinstance(error, Rejected) and bool(_AFTER_QUORUM.search(str(error)))
        return True

    def members(self, timeout: float | None = None) -> list[Member]:
        """Return the members that this member knows, which are current only after `has_quorum`."""
        found = self.call("Cluster/MemberList", {}, timeout).members
        return [Member(m.ID, m.name, m.peerURLs, m.clientURLs, m.isLearner) for m in found]

    def add(self, peer_url: str, learner: bool = True, timeout: float | None = None) -> int:
        """Add a member and return its ID. etcd before 3.4 has no learners, and adds a voter."""
        request = {"peerURLs": [peer_url], "isLearner": learner}
        return int(self.call("Cluster/MemberAdd", request, timeout).member.ID)

    def promote(self, id: int, timeout: float | None = None) -> None:
        """Make a learner a voter. With auth on, only the leader accepts this."""
        self.call("Cluster/MemberPromote", {"ID": id}, timeout)

    def remove(self, id: int, timeout: float | None = None) -> None:
        self.call("Cluster/MemberRemove", {"ID": id}, timeout)

    def update(self, id: int, peer_url: str, timeout: float | None = None) -> None:
        """Change a member's peer URL. Before etcd 3.5.31 this also promotes a learner."""
        self.call("Cluster/MemberUpdate", {"ID": id, "peerURLs": [peer_url]}, timeout)

    def move_leader(self, id: int, timeout: float | None = None) -> None:
        """Make that member the leader. Only the current leader accepts this."""
        self.call("Maintenance/MoveLeader", {"targetID": id}, timeout)

    def disarm(self, member_id: int, alarm: str, timeout: float | None = None) -> None:
        which = {"memberID": member_id, "alarm": messages.ALARMS[alarm]}
        self.call("Maintenance/Alarm", {"action": messages.ALARM_DEACTIVATE, **which}, timeout)

    def add_idle_entry(self) -> None:
        """Add an entry that changes nothing to the log. Listing the alarms goes through raft."""
        self.call("Maintenance/Alarm", {})

    def downgrade(self, series: str) -> None:
        """Have the members prepare their data for the minor version `series`, or cancel for "".

        It is no error to cancel when no downgrade is under way.
        """
        action = messages.DOWNGRADE_ENABLE if series else messages.DOWNGRADE_CANCEL
        try:
            self.call("Maintenance/Downgrade", {"action": action, "version": series})
        except Rejected as error:
            if "no inflight downgrade" not in str(error):
                raise

    def compact(self, revision: int, timeout: float = 600.0) -> None:
        """Compact up to `revision`, and wait until this member has freed the space.

        A revision that is already compacted is not an error.
        """
        try:
            self.call("KV/Compact", {"revision": revision, "physical": True}, timeout)
        except Rejected as error:
            if _COMPACTED not in str(error):
                raise

    def is_compacted(self, revision: int) -> bool:
        try:
            self.call("KV/Range", {**_ANY_READ, "revision": revision})
        except Rejected as error:
            if _COMPACTED not in str(error):
                raise
            return True
        return False

    def defragment(self, timeout: float = 600.0) -> None:
        self.call("Maintenance/Defragment", {}, timeout)

    def snapshot(self, timeout: float = 60.0) -> Generator[bytes, None, None]:
        """Yield the database in pieces, then its SHA-256. `timeout` applies to each piece."""
        for reply in self._channel.stream("/etcdserverpb.Maintenance/Snapshot", b"", timeout):
            with explained(self._channel.address):
                yield decode(messages.CALLS["Maintenance/Snapshot"][1], reply).blob

    def get(self, key: str, timeout: float | None = None) -> KeyValue | None:
        found = self._range({"key": key}, timeout)
        return found[0] if found else None

    def get_prefix(self, prefix: str, timeout: float | None = None) -> list[KeyValue]:
        start, end = prefix_range(prefix)
        return self._range({"key": start, "range_end": end}, timeout)

    def put(self, key: str, value: bytes, timeout: float | None = None) -> int:
        """Write the key, and return the revision of the write."""
        return int(self.call("KV/Put", {"key": key, "value": value}, timeout).header.revision)

    def delete(self, key: str, timeout: float | None = None) -> None:
        self.call("KV/DeleteRange", {"key": key}, timeout)

    def swap(self, key: str, value: bytes, revision: int, timeout: float | None = None) -> bool:
        """Write the key only if it last changed at `revision`, and return whether it was written.

        A `revision` of 0 means that the key must not exist.
        """
        unchanged = {"target": messages.COMPARE_MOD, "key": key, "mod_revision": revision}
        txn = {"compare": [unchanged], "success": [{"request_put": {"key": key, "value": value}}]}
        return bool(self.call("KV/Txn", txn, timeout).succeeded)

    def _range(self, request: Mapping[str, Any], timeout: float | None) -> list[KeyValue]:
        found = self.call("KV/Range", request, timeout).kvs
        return [KeyValue(kv.key, kv.value, kv.mod_revision, kv.lease) for kv in found]


def as_listed(members: Iterable[Member]) -> tuple[listed.Member, ...]:
    """Convert etcd's member list, leaving the name empty for a member that has yet to start.

    A new member has its name from its flags at once. Only its client URLs, which come through raft,
    show that it has started.
    """
    return tuple(
        listed.Member(
            m.id,
            m.name if m.client_urls else "",
            "".join(m.peer_urls[:1]),
            m.learner,
            m.peer_urls[1:],
        )
        for m in sorted(members, key=lambda member: member.id)
    )


def prefix_range(prefix: str | bytes) -> tuple[bytes, bytes]:
    """Return the key and the range end that cover a prefix."""
    start = prefix.encode() if isinstance(prefix, str) else prefix
    stem = start.rstrip(b"\xff")
    return start or b"\0", stem[:-1] + bytes([stem[-1] + 1]) if stem else b"\0"


def peer_members(
    host: str, port: int, context: ssl.SSLContext | None, timeout: float = 2.0
) -> list[Member]:
    """Return the members that a peer port lists. It needs no quorum, so the list may be stale."""
    connection = (
        http.client.HTTPSConnection(host, port, timeout=timeout, context=context)
        if context
        else http.client.HTTPConnection(host, port, timeout=timeout)
    )
    with explained(f"{host}:{port}"), contextlib.closing(connection):
        try:
            connection.request("GET", "/members")
            response = connection.getresponse()
            if response.status != 200:
                raise ValueError(f"HTTP status {response.status}")
            return [
                Member(
                    int(member["id"]),
                    member.get("name", ""),
                    tuple(member["peerURLs"]),
                    tuple(member.get("clientURLs") or ()),
                    member.get("isLearner", False),
                )
                for member in json.loads(response.read())
            ]
        except (http.client.HTTPException, KeyError, TypeError) as error:
            raise ValueError(f"no member list: {error!r}") from None
