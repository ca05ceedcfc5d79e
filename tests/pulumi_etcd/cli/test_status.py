"""The verdict, from a store alone."""

import json

import pytest

from etcd_bootstrap.formats.history import Event
from etcd_bootstrap.formats.status import Restored
from etcd_bootstrap.formats.store_keys import HISTORY
from etcd_bootstrap.stores import history
from pulumi_etcd.cli import ordering, status
from tests.pulumi_etcd.cli.test_main import MEMBERS, NAMES, run, world

__all__ = ["run", "world"]
DOWN = {"serving": False, "voters": ()}


@pytest.fixture(autouse=True)
def backed_up(world):
    world.backup("scheduled")


def all_silent(world):
    world.report(age=90)


def one_removed(world):
    world.record(members=MEMBERS[:2])
    world.report("main-2", age=20)
    world.report(*NAMES[:2], voters=NAMES[:2])


def one_missed_by_the_others(world):
    world.report("main-2", age=20)
    world.report(*NAMES[:2], silent=("main-2",))


def one_cut_off(world):
    world.report(*NAMES[:2], age=5, silent=("main-2",))
    world.report("main-2", silent=NAMES[:2], **DOWN)


def last_word_is_no_quorum(world):
    world.report(age=20)
    world.report("main-0", silent=NAMES[1:], **DOWN)


@pytest.mark.parametrize(
    ("state", "code", "verdict"),
    [
        (
            lambda w: w.report(age=40),
            0,
            "whole: 3 of 3 members serve, and it survives 1 more failure (as of 40 s ago)",
        ),
        (all_silent, 2, "not known: 0 of 3 members are known to serve"),
        (lambda w: w.report(age=-3600), 2, "not known"),
        (one_removed, 1, "degraded: 2 of 3 members serve, and it survives no more failures"),
        (one_missed_by_the_others, 1, "degraded: 2 of 3"),
        (one_cut_off, 1, "degraded: 2 of 3"),
        (last_word_is_no_quorum, 2, "not known: 0 of 3"),
        (lambda w: w.report(**DOWN), 2, "no quorum: 0 of 3 members serve"),
        (lambda w: w.report(alarms=("NOSPACE",)), 1, "degraded: 3 of 3"),
        (lambda w: w.report(paused=True), 1, "degraded: 3 of 3"),
        (lambda w: w.report(failure="the roll has halted"), 1, "degraded: 3 of 3"),
        (lambda w: w.record(generation=5), 2, "not known"),
    ],
)
def test_the_verdict_claims_no_more_than_is_known(run, world, state, code, verdict):
    state(world)
    assert run("status", "--check", code=code).out.startswith(f"main: {verdict}")
    (cluster,) = json.loads(run("status", "--json").out)["clusters"]
    assert (cluster["verdict"], cluster["size"]) == (verdict.partition(":")[0], 3)
    assert {member["age"] is None for member in cluster["members"]} == {False}


def test_a_store_that_cannot_be_read_is_no_mere_degradation(cli, tmp_path):
    cli("status", "--check", "--store", (tmp_path / "none").as_uri(), code=2)


def test_wait_returns_once_it_is_whole_or_with_the_verdict_at_its_timeout(run, world, monkeypatch):
    one_missed_by_the_others(world)
    assert "degraded" in run("status", "--wait", "--timeout=0.01s", code=1).out
    monkeypatch.setattr(status.time, "sleep", lambda _: world.report())
    ran = run("status", "--wait")
    assert ran.out.startswith("main: whole") and "degraded, 2 of 3" in ran.err


def test_watch_shows_each_state_until_it_is_interrupted(run, world, monkeypatch):
    changes = iter([lambda: all_silent(world)])

    def sleep(_):
        next(changes, lambda: (_ for _ in ()).throw(KeyboardInterrupt))()

    monkeypatch.setattr(status.time, "sleep", sleep)
    shown = run("status", "--watch", code=130).out
    assert shown.index("main: whole") < shown.index("main: not known")


def test_the_loser_of_two_restores_is_told_who_ordered_what_and_which_won(run, world, monkeypatch):
    mine, theirs = world.backup("manual-1"), world.backup("manual-2")
    monkeypatch.setenv("GITHUB_ACTOR", "first")

    def the_other_wins(_):
        monkeypatch.setenv("GITHUB_ACTOR", "second")
        run("restore", "manual-2", "--yes", "--no-wait")
        world.report(generation=5, orders=2, restored=Restored(1, theirs.key, 1))

    monkeypatch.setattr(ordering.time, "sleep", the_other_wins)
    lines = (
        run("restore", "manual-1", "--yes", code=1)
        .err.partition("in place of yours:\n")[2]
        .splitlines()
    )
    assert "first@" in lines[0] and lines[0].endswith(mine.key.partition("/")[2])
    assert "second@" in lines[1] and lines[1].endswith("manual-2.db (won)")


def test_history_outlives_garbage_and_prints_no_control_character(run, world):
    world.write(HISTORY, b"garbage")
    assert "no history yet" in run("history").err
    history.add(world, [Event(2, "member", "b\x1b[2J\nforged", "b"), Event(1, "roll", "a", "a")])
    assert [line[22:] for line in run("history").out.splitlines()] == [
        "roll     a",
        "member   b [2J forged",
    ]
    assert "no agent has stored one" in run("logs", "../record", code=1).err
