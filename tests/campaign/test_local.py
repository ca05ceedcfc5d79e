"""A short campaign, and proof that a run would notice each kind of wrong result."""

import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from etcd_bootstrap.etcd.files import bolt
from etcd_bootstrap.formats.settings import Topology
from etcd_bootstrap.formats.status import Restored
from tests.campaign import archive_judge, checker, runner, wire
from tests.campaign.accidents import SOUND, WRONG
from tests.campaign.grounds.local import Local
from tests.campaign.history import READ
from tests.campaign.scene import Scene
from tests.campaign.schedule import BUSY, LEADER, Fault, Round
from tests.campaign.status_judge import StatusJudge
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


def test_a_planted_status_that_claims_too_much_is_caught(scene):
    judge, now = StatusJudge(scene), time.time()
    (status, *_) = (status for status in scene.ground.statuses() if status.serving)
    lost = scene.clients.acknowledged()[:1]
    judge.judge(status, now)
    judge.judge_restore(Restored(now, "a backup", data_time=0), lost)
    assert judge.violations == []
    judge.judge(replace(status, revision=1), now)
    judge.judge(replace(status, time=now + 60), now)
    judge.judge_restore(Restored(now, "a backup", data_time=now), lost)
    judge.judge_restore(Restored(now, "a backup", data_time=0, complete=True), lost)
    assert len(judge.violations) == 4


def test_new_clients_begin_with_none_of_the_old_ones_keys(scene):
    scene.clients.stop()
    scene.begin_again()
    scene.until(lambda: len(scene.clients.acknowledged()) > 5, "no writes")
    assert found(scene) == set()


def test_a_planted_wrong_value_in_the_archive_is_caught(scene, monkeypatch):
    def altered(*arguments):
        for key, value in bolt.items(*arguments):
            yield key, value.replace(SOUND.encode(), WRONG.encode())

    monkeypatch.setattr(archive_judge, "bolt", SimpleNamespace(items=altered))
    assert {found.kind for found in archive_judge.judge(scene)} == {archive_judge.WRONG_ARCHIVE}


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
