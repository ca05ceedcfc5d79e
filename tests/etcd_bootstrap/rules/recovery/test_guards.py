"""Each guard of a restore matters: without it, its transcript ends in the wrong place."""

from dataclasses import replace

import pytest

from etcd_bootstrap.archive import ownership
from etcd_bootstrap.rules import record_copies
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.recovery import gathering, loss, survivor_logs, undo_copies
from etcd_bootstrap.rules.remembering import absences
from tests.support.simulation.script import TRANSCRIPTS, played
from tests.support.simulation.weakening import always


def in_a_moment(timeout):
    return lambda *arguments: timeout(*arguments) / 15


def without_statuses(function):
    return lambda view, *rest: function(replace(view, statuses=()), *rest)


def by_age_alone(_):
    return lambda view, source, lost: "old" * (view.now - source.time > 60)


GUARDS = {
    "a status that advances is life": (
        (absences, "_stamp", always(0.0)),
        ("platform_denies_members_that_serve", "5: a cluster that could return|4: a sound member"),
    ),
    "not found needs minutes": (
        (absences, "_timeout", in_a_moment),
        ("platform_denies_silent_members_briefly", "5: a cluster that could return"),
    ),
    "not found needs a fresh look": (
        (absences, "FRESH", lambda _: 3600.0),
        ("platform_stops_denying_members", "5: a cluster that could return"),
    ),
    "the loss is limited": (
        (loss, "refusal", always("")),
        ("backup_is_far_behind", "10: more than max_loss"),
    ),
    "statuses show how far it got": (
        (loss, "signs", without_statuses),
        ("backup_is_far_behind", "10: more than max_loss"),
    ),
    "a survivor's files do not give its age": (
        (loss, "_sign", without_statuses),
        ("survivor_is_far_behind", "10: more than max_loss"),
    ),
    "age is not loss": (
        (loss, "refusal", by_age_alone),
        ("idle_cluster_has_an_old_backup", "it never happened"),
    ),
    "an order must exist": (
        (record_copies, "without_forged_order", lambda _: lambda stored, *_: stored),
        ("forged_order_and_stray_backup", "generation 1 should serve"),
    ),
    "a stray backup is passed over": (
        (ownership, "objection", always("")),
        ("forged_order_and_stray_backup", "12: a stray backup"),
    ),
    "booting machines are waited for": (
        (gathering, "BOOTING", lambda _: 1),
        ("successors_boot_a_minute_apart", "generation 0 should serve"),
    ),
    "what is replaced is copied first": (
        (undo_copies, "copy_first", always(None)),
        ("wrong_backup_is_restored", "11: a restore cannot be undone"),
    ),
    "a survivor gives its log": (
        (survivor_logs, "_doubts", lambda _: lambda *_: iter(["always"])),
        ("survivor_is_killed_under_a_writer", "5: newer data was passed over"),
    ),
    "a deposed leader does not": (
        (survivor_logs, "_doubts", lambda _: lambda *_: iter([])),
        ("survivor_is_a_deposed_leader", "5: a write that a later leader overruled"),
    ),
    "damage waits on no timer": (
        (quorum, "why_disabled", lambda _: quorum.why_lost),
        ("every_database_is_damaged", "generation 2 should serve"),
    ),
}


@pytest.mark.parametrize("guard", GUARDS)
def test_a_transcript_goes_wrong_without_its_guard(guard, monkeypatch):
    (owner, name, weakened), (transcript, outcome) = GUARDS[guard]
    monkeypatch.setattr(owner, name, weakened(getattr(owner, name)))
    with pytest.raises(AssertionError, match=outcome):
        played(TRANSCRIPTS / f"{transcript}.txt")
