from dataclasses import replace
from types import SimpleNamespace

import pytest

from etcd_bootstrap.agent.observe import discovery
from tests.support import views


class Watch:
    """A `Discovery` on a clock of the test's, and the seconds at which it listed."""

    poll = 15.0

    def __init__(self, monkeypatch):
        self.now, self.listed, self.looked = 0, [], []
        self.discovery = discovery.Discovery(self, lambda: None)
        monkeypatch.setattr(discovery, "time", SimpleNamespace(monotonic=lambda: self.now))
        monkeypatch.setattr(discovery, "threading", SimpleNamespace(Thread=_at_once))
        self.run(views.whole(2), 1)

    def machines(self, settings):
        self.listed.append(self.now)
        return []

    def look_up(self, settings, storage_ids):
        self.looked.append(self.now)
        return {}

    def run(self, view, seconds, missing=()):
        instructions = SimpleNamespace(
            fingerprint="one", settings=view.settings, me=view.me.machine
        )
        start, self.listed = self.now, []
        for self.now in range(start, start + seconds):
            self.discovery.machines(instructions, missing, view)
        self.now += 1
        return [moment - start for moment in self.listed]


def _at_once(target, args, daemon):
    return SimpleNamespace(start=lambda: target(*args), join=lambda _: None, is_alive=lambda: False)


@pytest.fixture
def watch(monkeypatch):
    return Watch(monkeypatch)


def without_m3(me):
    view = views.whole(me)
    return replace(view, peers=view.peers[:1])


def test_a_whole_cluster_is_listed_every_five_minutes(watch):
    assert watch.run(views.whole(1), 900) == [299, 599, 899]


def test_the_steward_looks_for_a_missing_member_less_and_less_often(watch):
    assert watch.run(without_m3(1), 210, {"disk-3"}) == [0, 60, 120, 180]
    assert [moment - 1 for moment in watch.looked] == [0, 30, 60, 120, 180]


def test_a_listing_that_lags_behind_a_newcomer_is_repeated_soon(watch):
    watch.discovery.called_by("m9")
    assert watch.run(without_m3(1), 50) == [0, 5, 10, 20, 40]


def test_a_caller_that_is_listed_costs_a_listing_only_if_it_is_a_successor_or_stays_silent(watch):
    whole, silent = views.whole(1), without_m3(1)
    *stayed, old = whole.machines
    succeeded = replace(whole, machines=(*stayed, replace(old, storage_id="its predecessor's")))
    for first, seconds, listings in ((silent, 1, []), (succeeded, 1, [0]), (silent, 3, [2])):
        watch.run(whole, 10)
        watch.discovery.called_by(old.name)
        assert watch.run(first, seconds) + watch.run(whole, 10) == listings


def test_a_joiner_leaves_the_listing_to_the_quorum(watch):
    assert watch.run(views.with_me(views.whole(2), serving=False), 100, {"disk-3"}) == [59]
    assert watch.looked == []


def test_a_follower_looks_only_once_it_is_the_steward(watch):
    watch.discovery.called_by("m9")
    assert watch.run(without_m3(2), 100, {"disk-3"}) == []
    assert watch.run(replace(views.whole(2), peers=()), 1) == [0]


def test_a_newcomer_is_looked_for_at_once(watch):
    watch.discovery.called_by("m9")
    assert watch.run(views.whole(1), 100) == [0]


def test_a_member_that_sees_no_quorum_looks_at_least_every_poll(watch):
    outside = replace(views.with_me(views.whole(2), serving=False), peers=())
    assert watch.run(outside, 50) == [1, 3, 6, 12, 24, 39]
