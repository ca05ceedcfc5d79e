"""When the steward compares, and what it takes for a case. The members' answers are given."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from etcd_bootstrap.agent.jobs import comparing
from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.formats.agreement import Hash, Position, Sample
from etcd_bootstrap.stores.directory import DirectoryStore
from tests.support.views import whole, with_me

HERE = Position(5, 9, 9)
VIEW = whole(1, started=1.0, position=HERE)


@pytest.fixture
def steward(tmp_path, monkeypatch):
    """`hashes` has what each member answers, and `rounds` counts the times that they hashed."""
    it = SimpleNamespace(hashes={1: 7, 2: 7, 3: 7}, rounds=0, now=0.0)
    it.comparer = comparing.Comparer(SimpleNamespace(store=DirectoryStore(tmp_path)), None)

    def samples(view, reports, revision):
        it.rounds += bool(revision)
        ids = [report.member_id for report in reports if report.member_id in it.hashes]
        return [Sample(id, "3.5.30", HERE, Hash(5, 0, it.hashes[id])) for id in ids]

    def watch(view, seconds=60):
        for _ in range(seconds):
            it.now += 1
            it.comparer.tend(view)

    clock = SimpleNamespace(monotonic=lambda: it.now, time=lambda: it.now)
    monkeypatch.setattr(comparing, "time", clock)
    monkeypatch.setattr(it.comparer, "_samples", samples)
    it.watch = watch
    return it


def with_third(**changes):
    return replace(VIEW, peers=(VIEW.peers[0], replace(VIEW.peers[1], **changes)))


def test_members_hash_once_for_a_start_and_not_for_a_pause_in_serving(steward):
    for view in (VIEW, with_third(serving=False), with_me(VIEW, serving=False), VIEW):
        steward.watch(view)
    assert steward.rounds == 1
    steward.watch(with_third(started=2.0))
    assert steward.rounds == 2


def test_revisions_that_contradict_each_other_bring_a_comparison(steward):
    steward.watch(VIEW)
    steward.hashes[3] = 8
    steward.watch(with_third(position=Position(4, 9, 9)))
    assert steward.comparer.disagreement.names == ("m3",)


def test_differing_once_is_no_case(steward):
    steward.hashes[3] = 8
    while not steward.rounds:
        steward.watch(VIEW, 1)
        assert steward.now < 60
    assert steward.comparer.disagreement is None
    steward.hashes[3] = 7
    steward.watch(VIEW)
    assert steward.comparer.complete(VIEW.me, ()).cases == ()


def test_a_released_agent_is_not_asked_and_stops_no_backup(steward):
    view = replace(VIEW, peers=whole(1).peers)
    steward.watch(view)
    steward.comparer.require_agreement(view)
    assert steward.rounds == 0


def test_data_that_was_shown_to_be_wrong_stays_so_while_the_peers_are_silent(steward):
    steward.hashes[1] = 8
    steward.watch(VIEW)
    steward.hashes = {1: 8}
    steward.watch(VIEW)
    with pytest.raises(EtcdError, match="contradict"):
        steward.comparer.require_agreement(replace(VIEW, me=steward.comparer.complete(VIEW.me, ())))
