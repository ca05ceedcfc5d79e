"""When the coordinator compares hashes, and what counts as a disagreement."""

from dataclasses import replace

import pytest

from etcd_bootstrap.formats.agreement import Hash, Position, Sample
from etcd_bootstrap.rules.duties import comparing
from etcd_bootstrap.rules.model.jobs import CompareHashes, Job
from etcd_bootstrap.rules.remembering.memory import Memory
from tests.support.views import whole, with_me

HERE = Position(5, 9, 9)
VIEW = whole(1, started=1.0, position=HERE)


class Coordinator:
    """`hashes` has what each member answers."""

    def __init__(self):
        self.hashes, self.memory, self.job = {1: 7, 2: 7, 3: 7}, Memory(), Job()
        self.now, self.ended = 0, -1e9

    def found(self):
        ids = [r.member_id for r in comparing.comparable(self.view) if r.member_id in self.hashes]
        samples = [Sample(id, "3.5.30", HERE, Hash(5, 0, self.hashes[id])) for id in ids]
        return comparing.judge(self.view, samples)

    def watch(self, view, seconds=60, step=1):
        for _ in range(seconds // step):
            self.now += step
            jobs = {CompareHashes: replace(self.job, age=self.now - self.ended)}
            self.view = self.memory.complete(replace(view, jobs=jobs), self.now)
            if duty := comparing.compare(self.view):
                found = self.found()
                result = comparing.conclude(
                    self.view, found, comparing.new_disagreement(self.view, found)
                )
                self.job, self.ended = self.job.after(duty, result), self.now


@pytest.fixture
def coordinator():
    return Coordinator()


def with_third(**changes):
    return replace(VIEW, peers=(VIEW.peers[0], replace(VIEW.peers[1], **changes)))


def test_members_hash_once_for_a_start_and_not_for_a_pause_in_serving(coordinator):
    for view in (VIEW, with_third(serving=False), with_me(VIEW, serving=False), VIEW):
        coordinator.watch(view)
    assert coordinator.job.runs == 1
    coordinator.watch(with_third(started=2.0))
    assert coordinator.job.runs == 2


def test_members_hash_every_six_hours_even_with_no_backups(coordinator):
    coordinator.watch(VIEW, 13 * 3600, step=600)
    assert coordinator.job.runs == 3


def test_an_alarm_that_is_raised_again_brings_another_round(coordinator):
    alarmed = replace(VIEW, alarms=((2, "CORRUPT"),))
    for view in (alarmed, VIEW, alarmed):
        coordinator.watch(view)
    assert coordinator.job.runs == 2


def test_revisions_that_contradict_each_other_bring_a_comparison(coordinator):
    coordinator.watch(VIEW)
    coordinator.hashes[3] = 8
    coordinator.watch(with_third(position=Position(4, 9, 9)))
    assert coordinator.view.me.disagreement.names == ("m3",)


def test_differing_once_is_no_disagreement(coordinator):
    coordinator.hashes[3] = 8
    coordinator.watch(VIEW, 2)
    assert (coordinator.job.runs, coordinator.view.me.disagreement) == (1, None)
    coordinator.hashes[3] = 7
    coordinator.watch(VIEW)
    assert (coordinator.job.runs, coordinator.view.me.disagreement) == (2, None)


def test_an_agent_that_cannot_compare_is_not_asked_and_stops_no_backup(coordinator):
    coordinator.watch(replace(VIEW, peers=whole(1).peers))
    assert comparing.comparable(coordinator.view) == [coordinator.view.me]
    assert not comparing.contradicts_me(coordinator.view, coordinator.found())


def test_data_that_was_shown_to_be_wrong_stays_so_while_the_peers_are_silent(coordinator):
    coordinator.hashes[1] = 8
    coordinator.watch(VIEW)
    coordinator.hashes = {1: 8}
    coordinator.watch(VIEW)
    assert comparing.contradicts_me(coordinator.view, coordinator.found())
