"""Forming and membership, with real agents and real etcd."""

from dataclasses import replace

import pytest

from etcd_bootstrap.formats.settings import Timeouts, Topology
from etcd_bootstrap.formats.store_keys import RECORD
from tests.support.cluster import Cluster

ELASTIC = Topology.ELASTIC


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    root, patience = tmp_path_factory.mktemp("elastic"), Timeouts(learner=2.0)
    with Cluster(root, topology=ELASTIC, timeouts=patience) as cluster:
        cluster.form()
        with cluster.writer() as cluster.client:
            yield cluster


def member_ids(cluster):
    return {member.name: member.member_id for member in cluster.record.voters}


def joined(cluster, node):
    cluster.until(lambda: node.status.serving and node.name in member_ids(cluster))


def test_machines_that_boot_far_apart_form_one_cluster_and_say_what_they_wait_for(tmp_path):
    with Cluster(tmp_path, topology=ELASTIC) as cluster:
        for count in (1, 2):
            cluster.add().start().says(f"needs 3 empty machines: discovery lists {count} of 3")
            assert cluster.record is None
        cluster.add().start()
        cluster.settle()
        assert [member.founder for member in cluster.record.members] == [True] * 3


def test_a_dead_machine_is_removed_before_its_successor_joins_as_a_learner(cluster):
    dead = cluster.leader
    cluster.terminate(dead)
    successor = cluster.add().start()
    joined(cluster, successor)
    log = cluster.log
    assert log.index(f"removing {dead.name}") < log.index(f"adding {successor.name} as a learner")


def test_a_wiped_member_rejoins_under_a_new_id(cluster):
    node = cluster.followers[0]
    old = node.status.member_id
    node.wipe()
    cluster.until(lambda: node.status.serving and node.status.member_id != old)
    assert old in cluster.record.removed
    assert "panic" not in node.log


def test_a_member_whose_log_vanishes_does_not_start_under_its_old_id(cluster):
    node = cluster.followers[0]
    old = node.status.member_id
    node.power_off()
    for wal in (node.disk / "etcd/member/wal").iterdir():
        wal.unlink()
    node.start()
    cluster.until(lambda: node.status.serving and node.status.member_id != old)
    assert list(node.disk.glob("set-aside/*/member/snap/db"))


def test_a_member_with_damaged_files_is_replaced_and_its_data_set_aside(cluster):
    node = cluster.followers[1]
    old = node.status.member_id
    node.power_off()
    with open(next((node.disk / "etcd/member/wal").glob("*.wal")), "r+b") as wal:
        wal.seek(40)
        wal.write(b"\xff" * 200)
    node.start()
    cluster.until(lambda: node.status.serving and node.status.member_id != old)
    assert list(node.disk.glob("set-aside/*/member/wal/*.wal"))


def test_a_successor_does_not_wait_for_a_terminating_machine(cluster):
    old = cluster.followers[0]
    cluster.terminate(old, still_listed=True)
    joined(cluster, cluster.add().start())
    assert old.name not in member_ids(cluster)
    cluster.terminate(old)


@pytest.mark.parametrize("platform_knows", [True, False])
def test_a_learner_that_never_starts_is_removed_and_the_next_joins(cluster, platform_knows):
    cluster.terminate(cluster.followers[0])
    doomed = cluster.add().start(die="before Start")
    cluster.until(lambda: doomed.agent.poll() is not None)
    assert [member.name for member in cluster.record.members if member.joining] == [doomed.name]
    if platform_knows:
        cluster.terminate(doomed)
    joined(cluster, cluster.add().start())
    if not platform_knows:
        cluster.terminate(doomed)


def test_an_add_that_etcd_refuses_as_unhealthy_is_retried_and_fails_nothing(cluster):
    # etcd refuses while a voter has been connected for under five seconds.
    bounced, wiped = cluster.followers
    old = wiped.status.member_id
    wiped.power_off()
    wiped.wipe()
    bounced.power_off()
    wiped.start().says("there is no quorum yet")
    bounced.start()
    failures = set()

    def rejoined():
        failures.update(node.status.failure for node in cluster.nodes)
        return wiped.status.serving and wiped.status.member_id != old

    cluster.until(rejoined)
    assert "unhealthy cluster" in cluster.log
    assert failures == {""}


def test_a_member_with_a_new_address_keeps_its_id_and_its_data(cluster):
    node, before = cluster.followers[0], member_ids(cluster)
    node.power_off()
    node.move()
    node.start()

    def listed():
        with cluster.leader.client() as client:
            return any(m.peer_urls == (node.machine.peer_url,) for m in client.members())

    cluster.until(listed)
    joined(cluster, node)
    assert member_ids(cluster) == before


@pytest.mark.parametrize(
    ("outage", "hidden", "says"),
    [("throttled", 0, "discovery failed (throttled)"), ("", 3, "lists 0 of 3"), ("", 2, "1 of 3")],
)
def test_bad_discovery_changes_nothing_even_with_a_member_down(cluster, outage, hidden, says):
    before, leader, down = cluster.record.members, cluster.leader, cluster.followers[0]
    cluster.world = replace(cluster.world, outage=outage)
    cluster.hidden = {node.name for node in [*cluster.followers, leader][:hidden]}
    cluster.publish()
    down.power_off()
    cluster.until(lambda: any(says in node.status.sentence for node in cluster.nodes))
    leader.says(f"{down.name} does not answer")
    down.start()
    joined(cluster, down)
    cluster.world, cluster.hidden = replace(cluster.world, outage=""), set()
    cluster.publish()
    assert cluster.record.members == before


def test_a_lost_record_is_put_back_by_the_quorum(cluster):
    before = cluster.record
    cluster.store.delete(RECORD)
    after = cluster.until(lambda: cluster.record)
    assert (after.token, after.members) == (before.token, before.members)


def test_an_elastic_cluster_grows_then_releases_exactly_its_leavers(cluster):
    cluster.publish(size=5)
    for _ in range(2):
        cluster.add().start()
    cluster.settle()
    cluster.publish(size=3)
    cluster.settle()
    leavers = [node for node in cluster.nodes if node.name not in member_ids(cluster)]
    cluster.until(lambda: len(set(cluster.requests("release"))) >= 2)
    assert set(cluster.requests("release")) == {node.name for node in leavers}
    for node in leavers:
        node.says("spare")
        cluster.terminate(node)


@pytest.mark.parametrize(
    ("moment", "generation"),
    [("Prepare", 1), pytest.param("Start", 2, marks=pytest.mark.unaided)],
)
def test_the_successors_of_two_dead_founders_finish_the_job(tmp_path, moment, generation):
    with Cluster(tmp_path, topology=ELASTIC) as cluster:
        first, *doomed = (cluster.add() for _ in range(3))
        first.start()
        for node in doomed:
            node.start(die=f"before {moment}")
        cluster.until(lambda: all(node.agent.poll() is not None for node in doomed))
        for node in doomed:
            cluster.terminate(node)
            cluster.add().start()
        cluster.settle(generation)


@pytest.mark.unaided
@pytest.mark.long
def test_agents_that_are_killed_after_every_step_form_heal_and_restore(tmp_path):
    with Cluster(tmp_path) as cluster:
        for node in [cluster.add() for _ in range(3)]:
            node.start(die="after")

        def until(condition):
            def revive():
                for node in cluster.nodes:
                    if node.agent.poll() is not None:
                        node.kill_agent()
                        node.start(die="after")
                return condition() and cluster.progress().done

            cluster.until(revive, timeout=240)

        until(lambda: True)
        with cluster.writer() as writer:
            writer.wait()
            cluster.followers[0].wipe()
            until(lambda: cluster.record.removed and len(cluster.record.voters) == 3)
            writer.wait()
        for node in cluster.followers:
            node.wipe()
        until(lambda: cluster.record.generation == 2)
        writer.assert_nothing_lost()


def test_with_no_store_a_cluster_forms_only_when_all_answer_and_then_heals(tmp_path):
    with Cluster(tmp_path, store=False) as cluster:
        *early, late = (cluster.add() for _ in range(3))
        for node in early:
            node.start()
        early[0].says(f"{late.name} does not answer")
        late.start()
        cluster.settle()
        with cluster.writer() as writer:
            writer.wait()
            old = late.status.member_id
            late.wipe()
            cluster.until(lambda: late.status.serving and late.status.member_id != old)
            cluster.settle()
            writer.assert_nothing_lost()
