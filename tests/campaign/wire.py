"""The clients' calls to etcd."""

import contextlib

from etcd_bootstrap.etcd import messages
from etcd_bootstrap.etcd.client import Rejected, prefix_range
from etcd_bootstrap.net.grpc.protobuf import decode, encode
from tests.campaign.history import READ, SWAP, Reply

RECEIPTS, _KEYS, _LARGE = "receipt/", "key/", "large"
_AT_ONCE = 100
_REPLY = messages.CALLS["KV/Range"][1]
_FROM = {"key": (1, bytes), "range_end": (2, bytes), "start_revision": (3, int)}
_LEASE = {"header": _REPLY["header"], "TTL": (3, int)}
_EVENTS = {
    "header": _REPLY["header"],
    "compact_revision": (5, int),
    "events": (11, [{"kv": (2, _REPLY["kvs"][1][0])}]),
}


def _under(prefix):
    return dict(zip(("key", "range_end"), prefix_range(prefix), strict=True))


def send(client, kind, keys, value, expected=0, lease=0, revision=0, large=b""):
    """`revision` makes a read a stale one. A write puts `large` too, under a key of its own."""
    if kind == READ:
        answer = found = client.call("KV/Range", {**_under(_KEYS), "revision": revision})
    else:
        unchanged = {"target": messages.COMPARE_MOD, "key": _KEYS + keys[0]}
        puts = [{"key": _KEYS + key, "value": value, "lease": lease} for key in keys]
        puts += [{"key": _LARGE, "value": large}] if large else []
        txn = {
            "compare": [{**unchanged, "mod_revision": expected}] if kind == SWAP else [],
            "success": [{"request_put": put} for put in (*puts, {"key": RECEIPTS + value})],
            "failure": [{"request_range": _under(_KEYS)}],
        }
        answer = client.call("KV/Txn", txn)
        found = None if answer.succeeded else answer.responses[0].response_range
    held = found and {
        kv.key.decode().removeprefix(_KEYS): (kv.value.decode(), kv.mod_revision)
        for kv in found.kvs
    }
    return Reply(answer.header.cluster_id, answer.header.revision, held)


def watch(channel, first, timeout):
    """Each answer's cluster ID, the revision that is compacted if any, and its receipts."""
    asked = {"create": {**_under(RECEIPTS), "start_revision": first}}
    request = encode({"create": (1, _FROM)}, asked)
    for data in channel.stream("/etcdserverpb.Watch/Watch", request, timeout):
        answer = decode(_EVENTS, data)
        receipts = [receipt(event.kv.key, event.kv.mod_revision) for event in answer.events]
        yield answer.header.cluster_id, answer.compact_revision, receipts


def receipt(key, revision):
    return key.decode().removeprefix(RECEIPTS), revision


def repeated(value, size):
    return (f"{value} " * (size // len(value))).encode()[:size]


def large_is_whole(client):
    found = client.get(_LARGE)
    return not found or found.value == repeated(found.value.split()[0].decode(), len(found.value))


def all_at(client, revision):
    """Each key's revision, value and lease."""
    found = client.call("KV/Range", {"key": b"\0", "range_end": b"\0", "revision": revision})
    return {kv.key: (kv.mod_revision, kv.value, kv.lease) for kv in found.kvs}


def clear(client):
    """Delete what the clients have written, and its history. Returns the revision after that."""
    keys = [found.key for prefix in (RECEIPTS, _KEYS) for found in client.get_prefix(prefix)]
    for first in range(0, len(keys), _AT_ONCE):
        deletions = [{"request_delete_range": {"key": key}} for key in keys[first:][:_AT_ONCE]]
        client.call("KV/Txn", {"success": deletions})
    revision = client.put("cleared", "")
    client.compact(revision)
    return revision


def grant(client, lease, seconds):
    """Make a lease that holds a key, and return the cluster's ID."""
    client.call("Lease/LeaseGrant", {"TTL": seconds, "ID": lease})
    put = client.call("KV/Put", {"key": f"brief/{lease}", "lease": lease})
    return put.header.cluster_id


def renew(channel, lease, timeout):
    """The cluster's ID, and the seconds that the lease now has."""
    request = encode({"ID": (1, int)}, {"ID": lease})
    answer = decode(_LEASE, channel.call("/etcdserverpb.Lease/LeaseKeepAlive", request, timeout))
    return answer.header.cluster_id, answer.TTL


def is_let_in(client):
    """Raises if the handshake fails. With auth, a stranger is let in and then refused."""
    with contextlib.suppress(Rejected):
        client.status()
    return True
