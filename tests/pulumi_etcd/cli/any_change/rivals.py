"""Clients that do the same things to the same keys at once, and a watcher of all that happens."""

import contextlib
import threading

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd.client import Rejected
from etcd_bootstrap.net.grpc.protobuf import decode, encode

_VERSION = {"key": (1, bytes), "revision": (3, int), "value": (5, bytes)}
_WATCH = {"create": (1, {"key": (1, bytes), "end": (2, bytes), "from": (3, int), "old": (6, bool)})}
_EVENTS = {"events": (11, [{"deletes": (1, bool), "new": (2, _VERSION), "old": (3, _VERSION)}])}
_PUT = {"key": (1, bytes), "value": (2, bytes), "lease": (3, int), "keeps_value": (5, bool)}
_DELETE = {"key": (1, bytes), "end": (2, bytes)}
_COMPARE = {"target": (2, int), "key": (3, bytes), "revision": (6, int)}
_PLAIN = {"put": (2, _PUT), "delete": (3, _DELETE)}
_OPERATION = {**_PLAIN, "txn": (4, {"then": (2, [_PLAIN])})}
_TXN = {"if": (1, [_COMPARE]), "then": (2, [_OPERATION]), "else": (3, [_OPERATION])}
_HEADER = {"header": (1, {"revision": (3, int)})}
_DELETED = {**_HEADER, "deleted": (2, int)}
_DONE = {"puts": (2, [bytes]), "delete": (3, _DELETED)}
_TXN_DONE = {**_HEADER, "done": (3, [{**_DONE, "txn": (4, {"done": (3, [_DONE])})}])}
KEYS = [b"k/%d" % n for n in range(5)] + [b"k/\xff\x1b[2J\n"]


def watch(client, start):
    """Gives the list to which each event is added, as (revision, type, key, old value, value)."""
    events = []
    create = {"key": b"\0", "end": b"\0", "from": start, "old": True}

    def follow():
        request = encode(_WATCH, {"create": create})
        with contextlib.suppress(EtcdError):
            for reply in client._channel.stream("/etcdserverpb.Watch/Watch", request, 120):
                for event in decode(_EVENTS, reply).events:
                    old = event.old.value if event.old.key else None
                    new = ("delete", None) if event.deletes else ("put", event.new.value)
                    events.append((event.new.revision, new[0], event.new.key, old, new[1]))

    threading.Thread(target=follow, daemon=True).start()
    return events


class Rival:
    def __init__(self, name, client, rng):
        self.name, self.client, self.rng = name, client, rng
        self.made = set()
        """The revisions that its calls have made."""

    def act(self):
        """Many calls change nothing, and those are in the log too."""
        acts = [self._put, self._put, self._delete, self._transact, self._transact, self._lease]
        with contextlib.suppress(Rejected):
            self.rng.choice(acts)()

    def _call(self, method, table, request, reply=_HEADER):
        path = f"/etcdserverpb.{method}"
        return decode(reply, self.client._channel.call(path, encode(table, request), 30))

    def _a_put(self, key):
        keeps = self.rng.random() < 0.1
        value = b"" if keeps else self.rng.choice([b"", b"same", b"same", self.rng.randbytes(9)])
        return {"key": key, "value": value, "keeps_value": keeps}

    def _a_delete(self, key):
        return {"key": key, "end": self.rng.choice([b"", b"", b"", b"k/3", b"k0"])}

    def _put(self):
        self.made.add(
            self._call("KV/Put", _PUT, self._a_put(self.rng.choice(KEYS))).header.revision
        )

    def _delete(self):
        reply = self._call(
            "KV/DeleteRange", _DELETE, self._a_delete(self.rng.choice(KEYS)), _DELETED
        )
        self.made.update([reply.header.revision] * bool(reply.deleted))

    def _transact(self):
        first, second, third = self.rng.sample(KEYS, 3)
        found = self.client.call("KV/Range", {"key": first}).kvs
        seen = self.rng.choice([found[0].mod_revision if found else 0, 1])
        operations = [
            [{"put": self._a_put(first)}, {"put": self._a_put(second)}],
            [{"delete": self._a_delete(first)}],
            [{"txn": {"then": [{"put": self._a_put(third)}, {"delete": {"key": first}}]}}],
            [],
        ]
        branches = {branch: self.rng.choice(operations) for branch in ("then", "else")}
        request = {"if": [{"target": 2, "key": first, "revision": seen}], **branches}
        reply = self._call("KV/Txn", _TXN, request, _TXN_DONE)
        done = [each for outer in reply.done for each in (outer, *outer.txn.done)]
        self.made.update([reply.header.revision] * any(d.puts or d.delete.deleted for d in done))

    def _lease(self):
        """It is revoked, or left to expire. No other client touches its key."""
        lease, revokes = self.rng.randrange(1, 2**63), self.rng.random() < 0.7
        self.client.call("Lease/LeaseGrant", {"ID": lease, "TTL": 1000 if revokes else 2})
        put = {"key": b"lease/%d" % lease, "lease": lease}
        self.made.add(self._call("KV/Put", _PUT, put).header.revision)
        if revokes:
            reply = self._call("Lease/LeaseRevoke", {"ID": (1, int)}, {"ID": lease})
            self.made.add(reply.header.revision)
