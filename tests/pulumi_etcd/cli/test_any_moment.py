"""Whatever clients have done, a restore to a revision equals the live cluster at it."""

import contextlib
import random

import pytest

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd.client import Rejected
from etcd_bootstrap.etcd.files import snapshot
from etcd_bootstrap.etcd.users import Permission, Users
from etcd_bootstrap.formats.settings import BackupPolicy
from etcd_bootstrap.net.grpc.protobuf import decode, encode
from tests.support.accidents import shipped
from tests.support.cluster import Cluster
from tests.support.etcd import Etcd

EVERY_KEY = encode({"key": (1, bytes), "end": (2, bytes)}, {"key": b"\0", "end": b"\0"})
DELETE = {"key": (1, bytes), "end": (2, bytes)}
QUICK = {"heartbeat-interval": "10", "election-timeout": "100"}


def raw(client, method, request=b""):
    return client._channel.call(f"/etcdserverpb.{method}", request, 20)


def state(client):
    """Keys as etcd sends them, with their revisions, versions and leases."""
    table = {"header": (1, {"revision": (3, int)}), "kvs": (2, [bytes])}
    keys, users = decode(table, raw(client, "KV/Range", EVERY_KEY)), Users(client)
    leases = decode({"all": (2, [{"ID": (1, int)}])}, raw(client, "Lease/LeaseLeases")).all
    return {
        "revision": keys.header.revision,
        "keys": keys.kvs,
        "hash": client.hash(0),
        "leases": {
            one.ID: client.call("Lease/LeaseTimeToLive", vars(one)).grantedTTL for one in leases
        },
        "users": {name: users.roles_of(name) for name in users.names()},
        "roles": {role: users.permissions(role) for role in users.roles() if role != "root"},
        "auth": users.enforced(),
    }


def act(rng, client, stranger):
    """One call. Many are refused, and those are in the log too."""
    key, lease, name = f"k/{rng.randrange(12)}", rng.randrange(1, 4), f"u{rng.randrange(2)}"
    users, value = Users(client), rng.randbytes(rng.choice([0, 10, 3000]))
    range_ = encode(DELETE, {"key": "k/1", "end": "k/2"})
    calls = [
        *[lambda: client.put(key, value)] * 4,
        *[lambda: client.call("KV/Put", {"key": key, "value": value, "lease": lease})] * 2,
        lambda: stranger.put(key, value),
        lambda: client.delete(key),
        lambda: raw(client, "KV/DeleteRange", range_),
        lambda: client.swap(key, value, 0),
        lambda: client.call("Lease/LeaseGrant", {"ID": lease, "TTL": 3000 + len(value)}),
        lambda: client.call("Lease/LeaseRevoke", {"ID": lease}),
        lambda: client.compact(max(1, client.status().revision - rng.randrange(3))),
        lambda: (users.add(name), users.add_role(name), users.give(name, name)),
        lambda: users.permit(name, Permission(2, key.encode(), b"")),
        lambda: rng.choice([users.delete, users.delete_role])(name),
        lambda: users.enforce(rng.random() < 0.6),
    ]
    with contextlib.suppress(Rejected):
        rng.choice(calls)()


def live(cluster, rng, steps):
    """The state just after each revision was made."""
    states, last = {}, 1
    with cluster.nodes[0].client() as client, cluster.nodes[1].client("u0") as stranger:
        users = Users(client)
        users.add("root"), users.add_role("root"), users.give("root", "root")
        for step in range(steps):
            if step % 40 == 20:
                heir = rng.choice(cluster.followers)
                with cluster.leader.client() as leader, contextlib.suppress(EtcdError):
                    leader.move_leader(heir.status.member_id)
                cluster.until(lambda heir=heir: cluster.leader is heir and client.has_quorum())
            if step == steps // 2:
                cluster.back_up()
            act(rng, client, stranger)
            assert client.has_quorum()
            if client.status().revision > last:
                states[last := client.status().revision] = state(client)
    return states


def restored(cluster, file, folder):
    twin = Etcd(folder, "twin", cluster.settings.etcd.version, cluster.pki, QUICK)
    url = twin.machine.peer_url
    options = {"token": "test", "bump": 0, "has_hash": True, "initial_cluster": f"twin={url}"}
    snapshot.restore(twin.tools, file, twin.data_dir, name="twin", peer_url=url, **options)
    twin.start()
    try:
        twin.wait()
        return state(twin.client)
    finally:
        twin.stop()


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in (1, 2))])
def test_a_restore_to_any_revision_equals_the_cluster_at_it(cli, tmp_path, seed):
    rng = random.Random(seed)
    with Cluster(tmp_path, backups=BackupPolicy(continuous=True)) as cluster:
        cluster.form().until(lambda: cluster.leader.status.last_backup)
        states = live(cluster, rng, 160)
        shipped(cluster, max(states))
    assert len({str(one["users"]) for one in states.values()}) > 2
    assert {one["auth"] for one in states.values()} == {True, False}
    for revision in [*rng.sample(sorted(states), 5), max(states)]:
        file, url = tmp_path / f"{revision}.db", cluster.store.path.as_uri()
        cli("download", "--store", url, "--revision", revision, "-o", file)
        assert restored(cluster, file, tmp_path / str(revision)) == states[revision]
