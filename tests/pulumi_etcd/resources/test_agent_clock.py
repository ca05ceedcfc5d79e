"""Telling the agents' time, and the gate that goes by it, under clocks that the test owns."""

import time
from dataclasses import replace

import pytest

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.status import STALE, Status
from etcd_bootstrap.stores.directory import DirectoryStore
from pulumi_etcd.resources import agent_clock, gate
from pulumi_etcd.resources.agent_clock import AgentClock
from pulumi_etcd.resources.statuses import StatusSource

NAMES = ("a", "b", "c")
WRONG = [1200, -1200, 3 * 3600, -3 * 3600]


class Clocks:
    """Stands in for the `time` module on a computer whose clock is `ahead`."""

    def __init__(self):
        self.true, self.ahead = time.time(), 0
        self.meanwhile = lambda: None

    def time(self):
        return self.true + self.ahead

    def monotonic(self):
        return self.true - 1e9

    def sleep(self, seconds):
        self.true += seconds
        self.meanwhile()

    def statuses(self, age=0, names=NAMES, **fields):
        serving = Status("", self.true - age, "serving", "fine", serving=True, voters=NAMES)
        fields = {"settings": "new", "current": True, **fields}
        return [replace(serving, name=name, **fields) for name in names]


@pytest.fixture
def clocks(monkeypatch):
    clocks = Clocks()
    monkeypatch.setattr(agent_clock, "time", clocks)
    monkeypatch.setattr(gate, "time", clocks)
    return clocks


def observed(statuses, store_now=None):
    clock = AgentClock()
    clock.observe(statuses, store_now)
    return clock


@pytest.mark.parametrize("age", [30, 1200, 3 * 3600])
@pytest.mark.parametrize("wrong", WRONG)
@pytest.mark.parametrize("whose", ["computer", "store"])
def test_one_wrong_clock_changes_neither_the_time_nor_what_is_fresh(clocks, whose, wrong, age):
    clocks.ahead, store_ahead = (wrong, 0) if whose == "computer" else (0, wrong)
    statuses = clocks.statuses(age, store_clock=store_ahead)
    clock = observed(statuses, clocks.true + store_ahead)
    clocks.sleep(5)
    assert clock.now() == pytest.approx(clocks.true, abs=0.01)
    assert list(map(clock.is_fresh, statuses)) == [age < STALE] * 3
    assert bool(clock.warning()) == (whose == "computer")


@pytest.mark.parametrize(("ahead", "words"), [(1200, "20 min ahead of"), (-7200, "2 h behind")])
def test_the_warning_says_how_far_off_this_computer_is(clocks, ahead, words):
    clocks.ahead = ahead
    assert observed([], clocks.true).warning() == f"this computer's clock is {words} the cluster's"


def test_this_computers_clock_is_used_where_it_agrees_or_is_the_only_one(clocks):
    assert observed(clocks.statuses(), clocks.true + 1.5).now() == clocks.true
    assert observed(clocks.statuses(3600)).now() == clocks.true


def test_members_that_left_and_one_odd_member_do_not_set_the_stores_offset(clocks):
    statuses = [
        *clocks.statuses(names="ab", store_clock=600),
        *clocks.statuses(names="c", store_clock=550),
        *clocks.statuses(86400, names="defg"),
        *clocks.statuses(-86400, names="h"),
    ]
    assert observed(statuses, clocks.true + 600).now() == clocks.true


def test_a_store_whose_clock_has_just_gone_back_is_not_believed(clocks):
    statuses = [*clocks.statuses(20), *clocks.statuses(86400, names="d")]
    assert observed(statuses, clocks.true - 3600).now() == clocks.true


@pytest.mark.parametrize("wrong", WRONG)
@pytest.mark.parametrize("whose", ["computer", "store"])
def test_a_status_that_changes_proves_the_time(clocks, whose, wrong):
    def store_now():
        return clocks.true + wrong if whose == "store" else None

    clocks.ahead = wrong if whose == "computer" else 0
    before = [*clocks.statuses(40, names="ab"), *clocks.statuses(abs(wrong), names="c")]
    clock = observed(before, store_now())
    clocks.sleep(3)
    after = [*clocks.statuses(1, names="a"), *before[1:]]
    clock.observe(after, store_now())
    assert clock.now() == pytest.approx(clocks.true, abs=3)
    assert list(map(clock.is_fresh, after)) == [True, True, False]
    assert list(map(clock.is_new, after)) == [True, False, False]


def test_one_agent_in_the_future_is_outvoted_and_is_fresh_only_while_it_publishes(clocks):
    def published():
        return [*clocks.statuses(names="ab"), *clocks.statuses(-3600, names="c")]

    clock = observed(statuses := published())
    assert not clock.is_fresh(statuses[2]) and not clock.warning()
    clocks.sleep(3)
    clock.observe(statuses := published())
    assert clock.now() == clocks.true and clock.is_fresh(statuses[2])
    for seconds in (STALE + 1, 3600 - STALE):
        clocks.sleep(seconds)
        assert not clock.is_fresh(statuses[2])


def test_statuses_that_are_put_back_prove_nothing(clocks):
    clock = observed(clocks.statuses(3600))
    clock.observe(older := clocks.statuses(7200))
    assert clock.now() == clocks.true and not any(map(clock.is_fresh, older))


def test_with_no_store_statuses_from_the_future_name_the_clock(clocks):
    clocks.ahead = -1200
    warning = observed(clocks.statuses()).warning()
    assert warning == "this computer's clock is 20 min behind the newest status"


class Waiting:
    def __init__(self, folder, clocks, monkeypatch):
        self.store = DirectoryStore(folder)
        self.store_tells_time = True
        monkeypatch.setattr(
            DirectoryStore, "now", lambda _: clocks.true if self.store_tells_time else None
        )

    def publish(self, statuses):
        for status in statuses:
            self.store.write(f"status/{status.name}.json", documents.dump(status))

    def members(self):
        wanted = {"owner": "main", "size": 3, "settings": "new", "wait": True, "timeout": 10}
        news = {**wanted, **StatusSource.store(self.store.path.as_uri()).inputs}
        return tuple(one["name"] for one in gate.GateProvider().apply({}, news)["members"])


@pytest.fixture(params=[1200, -1200])
def waiting(request, tmp_path, clocks, monkeypatch):
    clocks.ahead = request.param
    return Waiting(tmp_path, clocks, monkeypatch)


def test_the_gate_opens_under_a_wrong_clock(waiting, clocks):
    waiting.publish(clocks.statuses(30))
    assert waiting.members() == NAMES


def test_without_a_stores_clock_the_gate_opens_once_the_agents_publish(waiting, clocks):
    waiting.store_tells_time = False
    waiting.publish(clocks.statuses(30))
    clocks.meanwhile = lambda: waiting.publish(clocks.statuses())
    assert waiting.members() == NAMES


def test_the_gate_stays_shut_for_dead_agents_and_names_the_clock(waiting, clocks):
    waiting.publish(clocks.statuses(1200))
    with pytest.raises(RuntimeError, match=r"not caught up.*this computer's clock is 20 min"):
        waiting.members()


def test_the_gate_fails_only_for_a_missing_route_that_is_reported_while_it_waits(waiting, clocks):
    stranded = {"current": False, "stranded": "no route"}
    waiting.publish(clocks.statuses(30, **stranded))
    with pytest.raises(RuntimeError, match="not caught up"):
        waiting.members()
    clocks.meanwhile = lambda: waiting.publish(clocks.statuses(**stranded))
    with pytest.raises(RuntimeError, match="a: no route"):
        waiting.members()
