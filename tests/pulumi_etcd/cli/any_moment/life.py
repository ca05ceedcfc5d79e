"""A seeded life of a real cluster, and what it held at each revision."""

import contextlib
import time
from dataclasses import dataclass, field

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.etcd.client import Rejected
from etcd_bootstrap.etcd.users import Permission, Users
from etcd_bootstrap.net.grpc.protobuf import decode, encode
from tests.support import transactions

STEPS = 90
EXPIRING = 4
"""Seconds. A lease of this length can run out during a life."""
_RANGE = {"key": (1, bytes), "end": (2, bytes), "revision": (4, int)}


@dataclass
class Truth:
    states: dict = field(default_factory=dict)
    """By revision: everything, just after that revision was made."""
    keys: dict = field(default_factory=dict)
    """By revision: the keys alone, also where a lease's end made it."""
    times: list = field(default_factory=list)
    """When each call began and ended, and the revision that was then reached."""
    kept: list = field(default_factory=list)
    """Values that no later call overwrites."""
    final: dict = field(default_factory=dict)
    refusals: int = 0
    """Transactions that were refused after they could have written."""


def raw(client, method, request=b""):
    return client._channel.call(f"/etcdserverpb.{method}", request, 20)


def keys(client, revision=0):
    """As etcd sends them, with their revisions, versions and leases."""
    every = encode(_RANGE, {"key": b"\0", "end": b"\0", "revision": revision})
    return decode({"kvs": (2, [bytes])}, raw(client, "KV/Range", every)).kvs


def leases(client):
    listed = decode({"all": (2, [{"ID": (1, int)}])}, raw(client, "Lease/LeaseLeases")).all
    return {one.ID: client.call("Lease/LeaseTimeToLive", vars(one)).grantedTTL for one in listed}


def state(client):
    users = Users(client)
    return {
        "keys": keys(client),
        "hash": client.hash(0),
        "users": {name: users.roles_of(name) for name in users.names()},
        "roles": {role: users.permissions(role) for role in users.roles() if role != "root"},
        "auth": users.enforced(),
        "leases": leases(client),
        "revision": client.status().revision,
    }


def live(cluster, rng):
    """The first member is the one that is asked what the cluster holds."""
    truth, nodes = Truth(), cluster.nodes
    # Before 3.7 a refusal costs one of three members its place, which is mended once a day.
    lasting = len(nodes) > 1 and versions.can_diverge(cluster.settings.etcd.version)
    events = {rng.randrange(STEPS): event for event in (_move_leader, _back_up, _set_clock)}
    with nodes[0].client() as client, nodes[-1].client("u0") as stranger:
        users = Users(client)
        users.add("root"), users.add_role("root"), users.give("root", "root")
        truth.states[1], truth.keys[1] = None, ()
        for step in range(STEPS):
            events.get(step, lambda *_: None)(cluster, rng)
            before, began = (client.status().revision, leases(client)), time.time()
            if rng.random() < (0.01 if lasting else 0.04) and not (lasting and truth.refusals):
                _refuse(cluster, rng, truth, lasting)
            else:
                with contextlib.suppress(Rejected):
                    _act(rng, client, stranger, truth)
            _observe(client, truth, before, began)
            time.sleep(rng.choice([0, 0, 0, 0.05, 0.15]))
        for lease, seconds in leases(client).items():
            with contextlib.suppress(Rejected):
                if seconds < 1000:
                    client.call("Lease/LeaseRevoke", {"ID": lease})
        began = time.time()
        client.put("the end", b"")
        _observe(client, truth, (0, {}), began)
        truth.final = state(client)
    del truth.states[1]
    return truth


def _observe(client, truth, before, began):
    assert client.has_quorum()
    revision, ended = client.status().revision, time.time()
    truth.times.append((began, ended, revision))
    for each in range(max(truth.keys) + 1, revision + 1):
        with contextlib.suppress(Rejected):
            truth.keys[each] = keys(client, each)
    if revision == before[0] + 1:
        now = state(client)
        ran_out = any(n == EXPIRING != now["leases"].get(id) for id, n in before[1].items())
        if now["revision"] == revision and not ran_out:
            truth.states[revision] = now


def _act(rng, client, stranger, truth):
    """One call. Many are refused, and those are in the log too."""
    key, lease, name = f"k/{rng.randrange(12)}", rng.randrange(1, 4), f"u{rng.randrange(2)}"
    users, value = Users(client), rng.randbytes(rng.choice([0, 10, 3000]))
    seconds = rng.choice([EXPIRING, 30, 74, 3000])

    def keep():
        truth.kept.append(b"kept for good %04d" % len(truth.kept))
        client.put(f"kept/{len(truth.kept)}", truth.kept[-1])

    calls = [
        *[lambda: client.put(key, value)] * 3,
        *[keep] * 2,
        *[lambda: client.call("KV/Put", {"key": key, "value": value, "lease": lease})] * 2,
        lambda: stranger.put(key, value),
        lambda: client.delete(key),
        lambda: raw(client, "KV/DeleteRange", encode(_RANGE, {"key": "k/1", "end": "k/2"})),
        lambda: client.swap(key, value, 0),
        *[lambda: client.call("Lease/LeaseGrant", {"ID": lease, "TTL": seconds})] * 2,
        lambda: client.call("Lease/LeaseRevoke", {"ID": lease}),
        lambda: client.compact(max(1, client.status().revision - rng.randrange(3))),
        lambda: (users.add(name), users.add_role(name), users.give(name, name)),
        lambda: users.permit(name, Permission(2, key.encode(), b"")),
        lambda: rng.choice([users.delete, users.delete_role])(name),
        lambda: users.enforce(rng.random() < 0.6),
    ]
    rng.choice(calls)()


def _refuse(cluster, rng, truth, lasting):
    """Through the last member. With auth off or nothing compacted, the transaction succeeds."""
    shape, node = rng.choice(transactions.SHAPES), cluster.nodes[-1]
    member_id, key = node.status.member_id, f"k/{rng.randrange(12)}"
    with node.client("u0" if shape == "forbidden" and not lasting else "root") as client:
        try:
            client.call("KV/Txn", transactions.request("future" if lasting else shape, key))
        except Rejected:
            truth.refusals += 1
    if lasting:
        cluster.until(lambda: node.status.member_id not in (0, member_id))
        cluster.settle()


def _move_leader(cluster, rng):
    if len(cluster.nodes) > 1:
        heir = rng.choice(cluster.followers)
        with cluster.leader.client() as leader, contextlib.suppress(EtcdError):
            leader.move_leader(heir.status.member_id)
            cluster.until(lambda: cluster.leader is heir)
        cluster.settle()


def _back_up(cluster, _):
    cluster.back_up()


def _set_clock(cluster, rng):
    """One agent's, for a moment or for good."""
    node, seconds = (
        rng.choice(cluster.nodes),
        rng.choice([0, -86400 * 40, -3600, 30, 3600, 86400 * 40]),
    )
    node.set_clock(seconds)
    if rng.random() < 0.5:
        time.sleep(rng.choice([0.1, 1.0]))
        node.set_clock(0)
