"""When a restore replays the shipped log, and what it then chooses."""

from dataclasses import replace

import pytest

from etcd_bootstrap.formats.backup import tag
from etcd_bootstrap.formats.disk_state import Log
from etcd_bootstrap.formats.orders import Orders, RestoreOrder
from etcd_bootstrap.formats.record import Ending
from etcd_bootstrap.rules.model.actions import Replay, Salvage
from etcd_bootstrap.rules.planner import plan
from tests.support import chunks, views

LINEAGE = tag(views.whole(1).record.lineage)
BASE = replace(chunks.base(10, 100), lineage=LINEAGE)
LOG = tuple(replace(chunks.chunk(n + 1, n + 10, 100 + n), lineage=LINEAGE) for n in (10, 20))
RESULT = replace(BASE, revision=30, index=30, time=120, label="replayed")


def ended(revision=None, index=0, backups=(BASE,), damaged=(), order=None, me=1, **own):
    """Every member has stopped. Each offers that revision, or has a database that does not open."""
    view = views.whole(me, running=False, ready=False, serving=False)
    record = replace(view.record, ending=Ending("lost", order))
    log = Log(1, revision or 0, index=index)
    reports = [
        replace(
            report,
            record=record,
            served_at=130,
            orders=Orders(1, restore=order),
            damaged_sources=damaged,
            disk_state=replace(
                report.disk_state, **{"fenced": 1, "revision": revision, "log": log, **own}
            ),
        )
        for report in view.reports
    ]
    changes = {"backups": backups, "log": LOG, "statuses": (), "now": 130}
    return replace(view, me=reports[0], peers=tuple(reports[1:]), **changes)


def replayed(view):
    """The snapshot and the first chunk of the replay that comes next."""
    replay = plan(view).action.plan
    return replay.origin.key, replay.chunks[0]


def chosen(view):
    return str(plan(view).action.record.start_plan.source)


def test_one_agent_replays_and_the_result_is_then_chosen():
    assert replayed(ended()) == (BASE.key, LOG[0])
    waiting = plan(ended(me=2))
    assert waiting.action is None and waiting.reason.startswith("m1 replays the log")
    assert chosen(ended(backups=(BASE, RESULT))) == RESULT.key
    # A chunk's revision can be one too high, which must not call for another replay.
    assert chosen(ended(backups=(BASE, replace(RESULT, revision=29)))).endswith("replayed.db")


@pytest.mark.parametrize(("revision", "index"), [(25, 25), (30, 29), (25, 0)])
def test_a_survivor_that_lacks_some_of_the_log_gives_way_to_it(revision, index):
    assert isinstance(plan(ended(revision, index)).action, Replay)
    assert chosen(ended(revision, index, backups=(BASE, RESULT))) == RESULT.key


@pytest.mark.parametrize(("revision", "index"), [(30, 30), (35, 35), (35, 0)])
def test_a_survivor_that_has_it_all_spares_the_replay(revision, index):
    assert chosen(ended(revision, index)).startswith("member")


def test_a_result_that_is_damaged_is_not_made_again_for_ever():
    results = [replace(RESULT, time=RESULT.time - attempt) for attempt in range(3)]
    keys = tuple(result.key for result in results)
    assert plan(ended(backups=(BASE, RESULT), damaged=keys[:1])).action.attempt == 1
    assert chosen(ended(backups=(BASE, *results), damaged=keys)) == BASE.key


def test_a_named_backup_gets_no_log():
    assert chosen(ended(order=RestoreOrder(1, BASE.key))) == BASE.key


def test_a_damaged_backup_gives_way_to_the_one_before():
    newer = replace(BASE, index=22, revision=22, time=112)
    assert replayed(ended(backups=(BASE, newer))) == (newer.key, LOG[1])
    assert replayed(ended(backups=(BASE, newer), damaged=(newer.key,))) == (BASE.key, LOG[0])


def test_no_replay_crosses_a_gap_and_what_lies_beyond_counts_as_lost():
    view = replace(ended(), log=LOG[1:])
    assert chosen(view) == BASE.key
    strict = replace(view.settings, recovery=replace(view.settings.recovery, max_loss=19))
    step = plan(replace(view, settings=strict))
    assert step.stuck and "lacks 20 revisions in 20 s" in step.reason
    assert "the log lacks entries 11 to 20" in step.reason


def test_a_later_term_in_the_log_shows_a_survivors_tail_to_be_a_deposed_leaders():
    view = ended(15, fenced=0)
    assert plan(view).action == Salvage(1, "")
    later = replace(view, log=(replace(LOG[0], term=2),))
    assert "the shipped log reached term 2" in plan(later).action.doubt
