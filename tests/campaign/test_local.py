"""A short campaign, and proof that a run would notice a lost write, a stale read or a gap."""

import pytest

from etcd_bootstrap.formats.settings import Topology
from tests.campaign import checker, runner, wire
from tests.campaign.grounds.local import Local
from tests.campaign.history import READ
from tests.campaign.scene import Scene
from tests.campaign.schedule import BUSY, LEADER, Fault, Round
from tools.etcd import MAIN


@pytest.fixture(scope="module")
def scene():
    """The tests that share it spoil it more and more, so their order matters."""
    with Scene(Local(Topology.STABLE, [MAIN])) as scene:
        scene.form()
        yield scene


def found(scene):
    scene.settle()
    return {violation.kind for violation in scene.clients.verdict().violations}


def test_a_cluster_comes_through_overlapping_faults_and_a_restore(scene):
    player = runner.Runner(scene)
    player.play(Round((Fault("pause_etcd", LEADER), Fault("wipe"), Fault("store_down", after=1))))
    player.play(Round((Fault("kill_agent", BUSY), Fault("power_cut", after=0.2)), "lose_majority"))
    scene.finish()
    player.judge()
    assert player.outcome.violations == []
    assert player.outcome.faults.total() == 6
    assert player.outcome.figures["restores"] == 1


def test_a_planted_missed_event_is_caught(scene):
    watches = scene.clients.history.watches
    scene.until(lambda: [w for w in watches if len(w.events) > 2], "no events")[0].events.pop(1)
    assert found(scene) == {checker.MISSED_EVENT}


def test_a_planted_stale_read_is_caught(scene):
    clients, now = scene.clients, scene.clients.now()
    old = scene.until(lambda: clients.acknowledged(now), "no write")[0]
    scene.until(lambda: len(clients.acknowledged(old.end)) > 5, "no more writes")

    def read_the_past(etcd):
        return clients.call("planted", etcd, READ, revision=old.reply.revision)

    assert clients.ask(scene.ground.machines[:1], read_the_past, timeout=20)
    assert found(scene) == {checker.MISSED_EVENT, checker.STALE_READ, checker.NOT_LINEARIZABLE}


def test_a_planted_lost_write_is_caught(scene):
    receipt = wire.RECEIPTS + scene.clients.acknowledged()[-1].value
    scene.clients.ask(scene.ground.machines, lambda etcd: etcd.delete(receipt), timeout=20)
    assert checker.LOST_WRITE in found(scene)
