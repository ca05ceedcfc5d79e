"""Restores that must find bad data, and must not mistake a local fault for it."""

import shutil
from dataclasses import replace

import pytest

from etcd_bootstrap.archive import rebuilding
from etcd_bootstrap.etcd.users import Users
from etcd_bootstrap.formats.checkpoint import Checkpoint
from etcd_bootstrap.formats.orders import NOTHING, RestoreOrder
from etcd_bootstrap.formats.settings import RecoveryPolicy
from etcd_bootstrap.rules.model.prose import about_restore
from tests.support import own_tools
from tests.support.accidents import (
    alter_log,
    catalog_of,
    checkpointed,
    has,
    lose_disks,
    put,
    restore_from_nothing,
    shipped,
)
from tests.support.cluster import QUICK, SHIPPED, UNMERGED, Cluster
from tests.support.tampering import flip_bit

VALUE = b"a value that is found only here: 0"
ROLE = "a-role-that-is-found-only-here-0"


def write(cluster, key, value=VALUE):
    with cluster.leader.client() as client:
        return client.put(key, value)


def read(cluster, key):
    with cluster.leader.client() as client:
        found = client.get(key)
    return found and found.value


@pytest.mark.unaided
def test_an_altered_value_ends_the_replay_before_it_and_counts_against_max_loss(tmp_path):
    strict = RecoveryPolicy(max_loss=0.0)
    with Cluster(tmp_path, size=1, backups=SHIPPED, timeouts=UNMERGED, recovery=strict) as cluster:
        (node,) = cluster.form().nodes
        checkpointed(cluster, put(cluster, "before"))
        write(cluster, "altered")
        checkpointed(cluster, put(cluster, "after"))
        node.power_off()
        alter_log(cluster.store, catalog_of(cluster).lineage, VALUE, VALUE[:-1] + b"1")
        lose_disks([node])
        node.says("lacks 2 revisions")
        assert "the log replays wrongly after entry" in node.status.sentence

        cluster.order(restore=RestoreOrder(1))
        cluster.settle(generation=2)
        assert [has(cluster, key) for key in ("before", "altered", "after")] == [True, False, False]
        report = about_restore(cluster.record.restored)
        assert "Lost: 2 revisions" in report and "and the cluster had" in report


def test_a_checkpoint_whose_index_lags_its_compaction_still_finds_an_altered_value(tmp_path):
    """etcd 3.4 makes those."""
    with Cluster(tmp_path, size=1, backups=SHIPPED, timeouts=UNMERGED) as cluster:
        (node,) = cluster.form().nodes
        before, revision = put(cluster, "before"), write(cluster, "altered")
        with node.client() as client:
            index = client.status().applied
            client.compact(before)
        put(cluster, "after")
        shipped(cluster)
        with node.client() as client:
            hashed = client.hash(revision)
        node.power_off()
        alter_log(cluster.store, catalog_of(cluster).lineage, VALUE, VALUE[:-1] + b"1")
        catalog, tools = catalog_of(cluster), cluster.binaries / cluster.settings.etcd.version
        numbers = 1, index, revision, before, hashed.value, tools.name.rpartition(".")[0]
        lagging = Checkpoint(*numbers, 2, "", "", 0.0, catalog.lineage)
        plan = replace(catalog, checkpoints=(lagging,)).plan()
        outcome = rebuilding.run(plan, cluster.archive, lambda _: tools, tmp_path / "db")
        assert f"its hash at revision {revision} is" in outcome.flaw.reason


@pytest.mark.long
@pytest.mark.parametrize(
    ("program", "fault"),
    [("etcdutl", "not executable"), ("etcd", "is killed"), ("etcdutl", "fails")],
)
def test_a_program_that_cannot_run_is_waited_for_and_named(tmp_path, program, fault):
    with Cluster(tmp_path, size=1, backups=SHIPPED) as cluster:
        tools = own_tools.link(cluster)
        (node,) = cluster.form().nodes
        shipped(cluster, put(cluster, "only in the log"))
        with own_tools.broken(tools, program, fault) as name:
            lose_disks([node])
            cluster.order(restore=RestoreOrder(1))
            cluster.until(lambda: f"(last try: {name}" in node.status.failure)
            assert not node.status.damaged_backups
        cluster.settle(generation=2)
        assert has(cluster, "only in the log") and not cluster.record.restored.omission


@pytest.mark.long
def test_another_member_replays_when_one_cannot(tmp_path):
    with Cluster(tmp_path, backups=SHIPPED) as cluster:
        first = cluster.form().nodes[0]
        shipped(cluster, put(cluster, "only in the log"))
        for node in cluster.nodes:
            node.power_off()
            node.wipe()
        (first.disk / ".rebuilt.db.partial").write_text("in the way of its scratch folder")
        for node in cluster.nodes:
            node.start()
        cluster.order(restore=RestoreOrder(1))
        cluster.settle(generation=2)
        assert has(cluster, "only in the log") and "test-0 could not" in cluster.log


@pytest.mark.parametrize("survives", [False, pytest.param(True, marks=pytest.mark.long)])
def test_leases_come_back_as_long_as_they_were_granted(tmp_path, survives):
    with Cluster(tmp_path, size=3 if survives else 1, backups=SHIPPED) as cluster:
        last = cluster.form().nodes[-1]
        with last.client() as client:
            for seconds in (20, 30, 600):
                client.call("Lease/LeaseGrant", {"ID": seconds, "TTL": seconds})
            shipped(cluster, client.put("key", b"x"))
        last.power_off()
        lose_disks(cluster.nodes[:-1] if survives else cluster.nodes)
        if survives:
            last.start()
        cluster.order(restore=RestoreOrder(1))
        cluster.settle(generation=2)
        with last.client() as client:
            lengths = [client.call("Lease/LeaseTimeToLive", {"ID": n}) for n in (20, 30, 600)]
        assert [lease.grantedTTL for lease in lengths] == [20, 30, 600]


@pytest.mark.long
@pytest.mark.unaided
def test_revisions_go_on_through_an_empty_start_and_its_loss_is_true(tmp_path):
    with Cluster(tmp_path, size=1, backups=SHIPPED) as cluster:
        cluster.form()
        revisions = [put(cluster, "old")]
        cluster.order(restore=RestoreOrder(1, NOTHING))
        cluster.settle(generation=2)
        for generation in (3, 4):
            revisions.append(put(cluster, f"before {generation}"))
            shipped(cluster)
            lose_disks(cluster.nodes)
            cluster.settle(generation)
            assert cluster.record.restored.lost_revisions == 0
        assert revisions == sorted(set(revisions)) and revisions[1] > 10**12
        assert [has(cluster, key) for key in ("old", "before 3", "before 4")] == [False, True, True]


@pytest.mark.long
@pytest.mark.unaided
def test_revisions_go_on_through_two_empty_starts_and_a_return_to_a_backup(tmp_path):
    with Cluster(tmp_path, size=1, backups=SHIPPED) as cluster:
        revisions = [put(cluster.form(), "old")]
        backup = cluster.back_up()
        for generation, source in enumerate([NOTHING, NOTHING, backup.key], start=1):
            cluster.order(restore=RestoreOrder(generation, source))
            cluster.settle(generation + 1)
            revisions.append(put(cluster, "new"))
            assert cluster.record.restored.lost_revisions is None, "a raised revision is no count"
        assert revisions == sorted(set(revisions)) and has(cluster, "old")


@pytest.mark.parametrize(
    "source",
    ["backup", *(pytest.param(s, marks=pytest.mark.long) for s in ("nothing", "survivor"))],
)
def test_a_restored_cluster_is_protected_before_it_has_taken_a_snapshot(tmp_path, source):
    size = 3 if source == "survivor" else 1
    with Cluster(tmp_path, size=size, backups=SHIPPED) as cluster:
        cluster.form()
        put(cluster, "old")
        backup = cluster.back_up()
        cluster.publish(backups=replace(SHIPPED, interval=0))
        cluster.settle()
        if source == "survivor":
            lose_disks(cluster.nodes[1:])
        named = {"backup": backup.key, "nothing": NOTHING, "survivor": "newest"}[source]
        cluster.order(restore=RestoreOrder(1, named))
        cluster.settle(generation=2)
        shipped(cluster, put(cluster, "first write"))
        assert all(backup.generation == 1 for backup in catalog_of(cluster).backups)

        restore_from_nothing(cluster)
        assert has(cluster, "first write") and has(cluster, "old") == (source != "nothing")


@pytest.mark.unaided
@pytest.mark.parametrize("wrong", [VALUE, pytest.param(ROLE.encode(), marks=pytest.mark.long)])
def test_a_lone_survivor_with_wrong_data_gives_way_to_the_store(tmp_path, wrong):
    with Cluster(tmp_path, backups=SHIPPED, timeouts=QUICK) as cluster:
        *others, survivor = cluster.form().nodes
        with survivor.client() as client:
            Users(client).add_role(ROLE)
        checkpointed(cluster, write(cluster, "key"))
        for node in cluster.nodes:
            node.kill_agent()
        with survivor.client() as client:  # So its data is newer than the store's, as is usual.
            client.put("unshipped", b"x")
        survivor.stop_etcd()
        flip_bit(survivor.disk / "etcd/member/snap/db", wrong)
        lose_disks(others)
        survivor.start()
        cluster.settle(generation=2)
        with survivor.client() as client:
            assert (client.get("key").value, list(Users(client).roles())) == (VALUE, [ROLE])
        report = about_restore(cluster.record.restored)
        assert f"the data of {survivor.name} is not the cluster's: its" in report


@pytest.mark.unaided
@pytest.mark.long
def test_a_sound_survivor_passes_its_check_and_is_the_source(tmp_path):
    with Cluster(tmp_path, backups=SHIPPED, timeouts=QUICK) as cluster:
        *others, survivor = cluster.form().nodes
        checkpointed(cluster, write(cluster, "key"))
        shutil.rmtree(cluster.store.path / "backups")
        for node in cluster.nodes:
            node.kill_agent()
        with survivor.client() as client:
            client.call("Lease/LeaseGrant", {"ID": 1, "TTL": 600})
            client.put("unshipped", b"x")
        survivor.kill_etcd()
        lose_disks(others)
        survivor.start()
        cluster.settle(generation=2)
        assert "comparing my data" in survivor.log and has(cluster, "unshipped")
        assert cluster.record.restored.source == f"member {survivor.name}"
        assert "if there were any, are lost" in about_restore(cluster.record.restored)


@pytest.mark.long
@pytest.mark.own_versions
@pytest.mark.parametrize("survives", [True, False])
def test_a_restore_says_that_the_keys_of_the_v2_api_are_lost(tmp_path, survives):
    flags = {"enable-v2": "true"}
    with Cluster(tmp_path, size=1, version="3.5", flags=flags, backups=SHIPPED) as cluster:
        cluster.form().back_up()
        if not survives:
            lose_disks(cluster.nodes)
        cluster.order(restore=RestoreOrder(1))
        cluster.settle(generation=2)
        report = about_restore(cluster.record.restored)
        assert "Every key of the v2 API is lost" in report and "Lost: none" not in report
