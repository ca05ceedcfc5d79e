from dataclasses import replace

import pytest

from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.disk_state import Log
from etcd_bootstrap.formats.record import Ending
from etcd_bootstrap.formats.status import Reached, Status
from etcd_bootstrap.rules.model.actions import Fence, Salvage
from etcd_bootstrap.rules.model.view import Timer
from etcd_bootstrap.rules.planner import plan
from tests.support import views


def stopped(peer=None, **changes):
    """`m1` has a tail of term 2 beyond revision 50. `m3` is lost, and so is `m2` unless `peer`
    says what is in its disk state."""
    view = views.whole(1, running=False, ready=False, serving=False)
    record = replace(view.record, ending=Ending("lost"))
    me, other = (
        replace(report, record=record, disk_state=replace(report.disk_state, **noted))
        for report, noted in zip(view.reports, ({"log": Log(2, 50)}, peer or {}))
    )
    peers = () if peer is None else (other,)
    gone = frozenset({"disk-3"} if peers else {"disk-2", "disk-3"})
    usual = {"me": me, "peers": peers, "gone": gone, "backups": (), "statuses": ()}
    return replace(view, **{**usual, **changes})


def status(term, generation=1):
    """As a machine with a blank disk hands it on."""
    reached = Reached(generation, 50, 0, 0, term)
    return {"statuses": (Status("m3", 0, "waiting", "", reached=reached),)}


def backup(revision):
    return {"backups": (Backup(1, revision, 0, "3.5.30", "scheduled"),)}


@pytest.mark.parametrize(
    "view",
    [
        stopped(),
        stopped(**status(2)),
        stopped(**status(9, generation=0)),
        stopped(**backup(50)),
        stopped({"log": Log(2, 60)}),
        stopped({"fenced": 1, "revision": 60, "log": Log(1, 60)}),
        stopped({"fenced": 1, "revision": 50}),
        stopped({"fenced": 1}),
    ],
)
def test_the_whole_log_is_given_when_nothing_shows_a_later_term(view):
    assert plan(view).action == Salvage(1)


@pytest.mark.parametrize(
    ("view", "doubt"),
    [
        (stopped(**status(3)), "of term 2, and m3 reached term 3"),
        (stopped({"log": Log(3, 40)}), "of term 2, and m2 reached term 3"),
        (stopped({"fenced": 1, "revision": 40, "log": Log(3, 40)}), "m2 reached term 3"),
        (stopped({"fenced": 1, "revision": 51}), "m2 has newer data"),
        (stopped({"fenced": 1, "revision": 51, "log": Log(0, 51)}), "m2 has newer data"),
        (stopped(**backup(51)), "scheduled.db has newer data"),
    ],
)
def test_only_what_is_committed_is_given_by_one_that_may_have_been_deposed(view, doubt):
    assert doubt in plan(view).action.doubt


def ahead(view, **noted):
    """The record was rebuilt from the name of a backup, which is of generation 7."""
    record, disk_state = replace(view.record, generation=7), replace(view.me.disk_state, **noted)
    return replace(view, me=replace(view.me, record=record, disk_state=disk_state))


def test_a_record_of_a_later_generation_takes_the_log_once_and_with_the_same_doubts():
    assert plan(ahead(stopped())).action == Salvage(7)
    assert "m3 reached term 3" in plan(ahead(stopped(**status(3)))).action.doubt
    assert plan(ahead(stopped(), fenced=1, revision=50)).action == Fence(7)


def test_it_stays_stopped_and_chooses_nothing_until_every_survivor_has_shown_its_term():
    for step in map(plan, (stopped({}), stopped(gone=frozenset({"disk-3"})))):
        assert step.action is None
        assert "each survivor must stop" in step.reason and "m2" in step.reason


@pytest.mark.parametrize(("index", "chosen"), [(69, "m1"), (71, "m2")])
def test_at_one_revision_the_longer_log_wins_since_it_may_add_a_lease_or_a_user(index, chosen):
    fenced = {"fenced": 1, "revision": 50}
    view = stopped({**fenced, "log": Log(2, 50, index=index)}, timers={(Timer.ENDING, None): 3600})
    view = views.with_me(
        view, disk_state=replace(view.me.disk_state, **fenced, log=Log(2, 50, index=70))
    )
    assert plan(view).action.record.start_plan.source.survivor == chosen
