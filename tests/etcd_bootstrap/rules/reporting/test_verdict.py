from dataclasses import replace

import pytest

from etcd_bootstrap.formats.status import Lag, Status
from etcd_bootstrap.rules.reporting import conditions, verdict
from etcd_bootstrap.rules.reporting.verdict import Verdict, progress

NAMES = ("a", "b", "c")
DONE = [
    Status(
        name, 1000.0, "serving", "fine", serving=True, voters=NAMES, settings="new", current=True
    )
    for name in NAMES
]


def judge(statuses, size=3):
    return progress(statuses, "new", size)


def test_it_is_done_when_every_voter_has_caught_up_whatever_others_left_behind():
    gone = Status("old", 990.0, "waiting", "gone", settings="old", failure="no longer matters")
    assert judge([*DONE, gone]).done


@pytest.mark.parametrize(
    "change",
    [
        {"settings": "old"},
        {"serving": False},
        {"current": False},
        {"voters": ("a", "b", "d")},
    ],
    ids=str,
)
def test_one_member_that_lags_keeps_it_waiting(change):
    result = judge([*DONE[:2], replace(DONE[2], **change)])
    assert (result.done, result.failed) == (False, False)
    assert result.reason.startswith("a: fine; b: fine")


def test_a_shrink_is_not_done_until_the_leavers_are_out():
    assert not judge(DONE, size=1).done


def test_a_failure_is_the_agents_own_reason():
    result = judge([*DONE[:2], replace(DONE[2], failure="etcd does not start")])
    assert (result.failed, result.reason) == (True, "c: etcd does not start")


def test_a_dead_members_last_words_are_shown_as_stale():
    dead = replace(DONE[2], time=900.0, sentence="serving: follower", settings="old")
    alive = [replace(status, silent=(dead.name,)) for status in DONE[:2]]
    assert "gets no answer from it, after: serving: follower" in judge([*alive, dead]).reason


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, Verdict.WHOLE),
        ({"damaged_backups": ("old.db",), "troubles": {"slow": "slow"}}, Verdict.WHOLE),
        ({"certificates_expire": 2000.0}, Verdict.WHOLE),
        ({"certificates_expire": 500.0}, Verdict.DEGRADED),
        ({"paused": True}, Verdict.DEGRADED),
        ({"failure": "the roll has halted"}, Verdict.DEGRADED),
        ({"alarms": ("NOSPACE",)}, Verdict.DEGRADED),
        ({"disagreeing": ("a",)}, Verdict.DEGRADED),
        ({"backup_error": "access denied"}, Verdict.DEGRADED),
        ({"copy": Lag(0.0, "access denied")}, Verdict.DEGRADED),
        ({"troubles": {"of-a-later-release": "something new"}}, Verdict.DEGRADED),
    ],
)
def test_a_cluster_is_whole_only_while_nobody_needs_to_act(change, expected):
    assert verdict.of(3, 3, 3, 0, conditions.of(replace(DONE[0], **change))) is expected


def test_a_member_with_wrong_data_takes_no_clients_and_one_in_dispute_still_does():
    assert verdict.takes_clients(replace(DONE[0], disagreeing=(DONE[0].name, "other")))
    assert not verdict.takes_clients(replace(DONE[0], troubles={"wrong-data": "it differs"}))
