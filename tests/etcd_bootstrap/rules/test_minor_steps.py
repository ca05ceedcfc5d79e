import re
from dataclasses import replace

import pytest

from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.record import Source
from etcd_bootstrap.formats.settings import EtcdConfig
from etcd_bootstrap.rules import minor_steps, trial
from etcd_bootstrap.rules.model.actions import StartTrial
from etcd_bootstrap.rules.model.view import Timer
from tests.support import views
from tests.support.simulation.run import simulate


@pytest.mark.parametrize(
    ("old", "new", "snapshots_first"),
    [
        ("3.4.23", "3.5.33", False),
        ("3.5.33", "3.6.14", True),
        ("3.6.14", "3.7.5", True),
        ("3.6.11", "3.6.14", False),
        ("3.6.14", "3.5.33", False),
    ],
)
def test_a_raft_snapshot_comes_before_each_step_up_to_3_6_or_later(old, new, snapshots_first):
    checkpoint = EtcdConfig(old, {"snapshot-count": "1"})
    first = minor_steps.first_try(EtcdConfig(old), EtcdConfig(new))
    assert first == (checkpoint if snapshots_first else EtcdConfig(new))


def test_a_joiner_runs_no_later_minor_version_than_its_leader():
    view, patched = views.whole(3), replace(views.CONFIG, version="3.5.33")
    assert minor_steps.for_joiner(view, EtcdConfig("3.6.14")) == views.CONFIG
    assert minor_steps.for_joiner(view, patched) == patched


def test_a_joiner_runs_the_later_minor_version_that_all_the_members_have_moved_to():
    assert minor_steps.for_joiner(views.whole(3), EtcdConfig("3.4.23")) == views.CONFIG


@pytest.mark.parametrize(
    ("written_by", "restored_on"),
    [("3.5.37", "3.5.33"), ("3.6.14", "3.6.14"), ("3.7.5", "3.5.33"), ("3.9.0", "3.5.33")],
)
def test_a_later_versions_backup_is_restored_on_it_if_a_roll_can_go_back(written_by, restored_on):
    source = Source(1, 9, 0, Backup(1, 9, 0, written_by, "scheduled").key)
    config = minor_steps.for_restore(views.whole(3), EtcdConfig("3.5.33", {"a": "b"}), source)
    assert config == EtcdConfig(restored_on, {"a": "b"})


def test_an_upgrade_gives_way_to_a_removal():
    story = "\n".join(simulate(318, upgrades=True).transcript)
    assert re.search(
        r"(?s)to take a raft snapshot.*etcd-0 .* is to be removed.*removing etcd-0", story
    )


@pytest.mark.parametrize(
    ("behind_for", "others_serve", "restarts"),
    [(5, True, False), (500, True, True), (500, False, False)],
)
def test_a_member_that_its_snapshots_keep_behind_goes_on_while_the_others_serve(
    monkeypatch, behind_for, others_serve, restarts
):
    monkeypatch.setattr(views, "CONFIG", EtcdConfig("3.5.33"))
    view, newer = views.whole(3, serving=others_serve), EtcdConfig("3.6.14")
    disk_state = replace(view.me.disk_state, trial=minor_steps.first_try(views.CONFIG, newer))
    view = replace(
        views.with_me(view, serving=False, disk_state=disk_state),
        desired=newer,
        installed=frozenset({newer.version}),
        timers={(Timer.DOWN, None): behind_for},
    )
    step = trial.next_step(view, disk_state, disk_state.identity)
    assert step.action == (StartTrial(newer) if restarts else None)


def test_a_member_in_the_first_stage_ends_its_turn_so_that_two_voters_can_become_one():
    story = "\n".join(simulate(683584, upgrades=True).transcript)
    _, after = story.split("etcd-1 is to leave, once all who stay serve", 1)
    assert "etcd-0: rolling: my turn is over" in after and "the size is 1" in after
