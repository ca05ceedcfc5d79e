"""Rare corners in which a cluster could be ended wrongly, or wedged. The simulation found each.

Where a seed reaches the corner, its test names the lines of the transcript that show it. If the
rules change and those lines go, find another seed, or make the view by hand, as the others do.
"""

from dataclasses import replace

import pytest

from etcd_bootstrap.formats.backup import SURVIVOR, Backup
from etcd_bootstrap.formats.disk_state import DiskState
from etcd_bootstrap.formats.encoding import COMPRESSED
from etcd_bootstrap.formats.orders import NOTHING, Orders, RestoreOrder
from etcd_bootstrap.formats.record import Ending, Role, Source, StartPlan
from etcd_bootstrap.formats.status import Restored, Start
from etcd_bootstrap.rules import record_copies
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.actions import Activate, Prepare, StoreOwnData
from etcd_bootstrap.rules.model.view import StoreState, Timer
from etcd_bootstrap.rules.planner import plan
from etcd_bootstrap.rules.recovery import loss, undo_copies
from etcd_bootstrap.rules.recovery.start_plans import REVISION_STEP
from etcd_bootstrap.rules.remembering import timers
from tests.support import views
from tests.support.simulation.run import simulate


def corner(name, seed, *lines, faults=""):
    return pytest.param(seed, faults, lines, id=name)


CORNERS = [
    corner(
        "a damaged member whose removal the record has yet to show",
        15512,
        "repairing: removing i-2",
        "> wipe i-4",
        "i-4: waiting: there is no quorum yet: i-0 holds data but does not serve; i-2: its data is",
    ),
    corner(
        "only a machine that has left remains",
        5125,
        "i-2: spare",
        "> terminate i-0",
        "i-2 will start the cluster from backups/",
    ),
    corner(
        "only a machine that has left has the data",
        10313,
        "shrinking: i-4",
        "i-4 will start the cluster from member i-4",
    ),
    corner(
        "a rebuilt record has a member that is gone, and no machine",
        15683,
        "nothing shows where i-2 has its data",
        "an operator asked for its replacement",
    ),
    corner(
        "the same, while every other member waits for something",
        77932,
        "vm-0: waiting: nothing shows where vm-2 has its data",
    ),
    corner(
        "a stalled agent stores an old record, after the record was lost twice",
        116453,
        "etcd-2: repairing: the cluster record is lost",
        "etcd-0 (74d4) is removed",
        "> lose_record",
    ),
    corner(
        "a damaged survivor's old status hides how long the lost writes went on",
        382404,
        "> damage i-0",
        "recovery.max_loss is 4 s",
    ),
    corner(
        "a stray backup arrives after a lost record was rebuilt",
        272537,
        "> stray_backup",
        "is restored only by name",
    ),
    corner(
        "a stray backup would outbid the survivors of a lost record",
        62377,
        "nothing but backups shows a generation after 1",
    ),
    corner(
        "members on trial wait for each other at size 1",
        78750,
        "> resize 1",
        "etcd-0: rolling: etcd does not start with its old settings",
        "etcd-0: waiting: there is no quorum yet",
        "etcd-1: rolling: etcd does not start with its old settings",
        "etcd-0: rolling: etcd runs with its new settings",
    ),
    corner(
        "members stopped for a restore of which no record is left",
        81113,
        "there is no quorum yet: etcd-0: it stopped for a restore that the record no longer shows",
    ),
    corner(
        "empty machines remember a cluster that was founded again",
        132633,
        "founding: etcd-0, etcd-1, etcd-2 will start the cluster",
        "founding: etcd-0 will start the cluster",
        "etcd-1: waiting: the quorum is lost for good",
        "etcd-1: joining: my disk is empty",
    ),
    corner(
        "a restore is ordered while the record is lost and most disks are not mounted",
        138169,
        "> order_restore",
        "etcd-2: waiting: my disk is not mounted",
        "etcd-1: waiting: my disk is not mounted",
        "etcd-0: waiting: the cluster record is lost, but etcd-0 holds data",
    ),
    corner(
        "the one to stay is lost, and the leavers fill the group",
        171737,
        "no member is left to stay",
    ),
    corner(
        "the one to stay is wiped",
        295,
        "is to be removed: the size is 1",
        "is to be removed: its disk was wiped",
        "no member is left to stay",
        faults="load_slowly kill_etcd change wipe resize",
    ),
    corner(
        "a draft of another cluster meets the only data",
        13029,
        "etcd-0: founding: preparing a new cluster of etcd-0",
        "etcd-1: reading: a peer has a newer record",
        "etcd-1: waiting: the cluster record is lost, but etcd-1 holds data",
        "will start the cluster from member etcd-1",
    ),
    corner(
        "the only survivor never served, and its files are newer than the writes that it lacks",
        548812,
        "etcd-0: founding: every member of the new cluster is ready",
        "member etcd-0, which lacks 13 revisions in an unknown time",
        "> order_restore",
    ),
    corner(
        "an empty machine remembers an earlier cluster during a restore with no store",
        550375,
        "> order_restore nothing",
        "etcd-0: restoring: every member has prepared",
    ),
]


@pytest.mark.parametrize(("seed", "faults", "lines"), CORNERS)
def test_a_seed_reaches_its_corner_and_the_promises_hold(seed, faults, lines):
    rest = iter(simulate(seed, faults).transcript)
    for words in lines:
        assert any(words in line for line in rest), f"seed {seed} no longer comes to: {words}"


def stopped(me=1):
    return views.whole(me, running=False, ready=False, serving=False)


def with_record(view, **changes):
    """Every agent has the same changed record."""
    record = replace(view.record, **changes)
    me, *peers = (replace(report, record=record) for report in view.reports)
    return replace(view, me=me, peers=tuple(peers))


def shrinking(view):
    """The removal of `m2` and `m3` has begun. Every etcd still lists all three."""
    first, *others = view.record.members
    return with_record(view, members=(first, *(replace(m, role=Role.REMOVING) for m in others)))


def fenced(report, revision, generation=1):
    disk_state = replace(report.disk_state, fenced=generation, revision=revision)
    return replace(report, disk_state=disk_state)


def test_a_quorum_goes_on_without_a_member_that_stopped_for_a_lost_restore():
    view = views.whole(1)
    third = replace(fenced(view.peers[1], 9), running=False, ready=False, serving=False)
    step = plan(replace(view, peers=(view.peers[0], third)))
    assert "is to be removed: it stopped for a restore that the record no longer" in step.reason
    assert [m.name for m in step.action.record.members if m.role is Role.REMOVING] == ["m3"]


def test_damaged_members_that_were_leaving_cost_the_quorum_only_if_etcd_still_counts_them():
    view = shrinking(stopped())
    view = replace(view, peers=tuple(replace(peer, damaged=True) for peer in view.peers))
    assert not quorum.beyond_repair(view, view.record)
    later = replace(view, timers={(Timer.NO_QUORUM, None): 3600})
    assert quorum.beyond_repair(later, view.record)


def test_the_member_list_of_a_stalled_agent_does_not_end_a_cluster_that_has_shrunk():
    """`m1` may since have removed the other two, whose data is lost, and serve alone."""
    view = shrinking(stopped(me=2))
    stalled = replace(views.whole(1).me, record=view.record).outdated()
    view = replace(
        views.with_me(view, disk_state=DiskState("blank"), has_log=False, members=()),
        peers=(stalled,),
        gone=frozenset({"disk-3"}),
        timers={(Timer.NO_QUORUM, None): 3600},
    )
    assert not quorum.beyond_repair(view, view.record)
    current = replace(view, peers=(replace(stalled, members=views.whole(1).me.members),))
    assert quorum.beyond_repair(current, view.record)


def test_a_report_of_damage_from_before_a_restore_does_not_condemn_the_new_member():
    view = views.whole(1)
    view = replace(view, peers=(replace(view.peers[0], damaged=True),))
    member = view.record.members[1]
    assert quorum.why_removable(view, member) == "its data is damaged"
    assert quorum.why_removable(view, replace(member, member_id=22)) == ""


@pytest.mark.parametrize(("voters", "runs"), [(1, True), (3, False)])
def test_a_trial_at_size_1_is_timed_only_if_the_member_needs_no_other(voters, runs):
    view = stopped()
    view = with_record(view, members=view.record.members[:voters])
    view = views.with_me(view, disk_state=replace(view.me.disk_state, trial=views.CONFIG))
    view = replace(view, settings=replace(view.settings, size=1))
    assert ((Timer.TRIAL, None) in timers.running(view)) is runs


def test_the_best_founder_copies_its_data_though_a_survivor_that_is_left_out_has_more():
    view, backup = stopped(), Backup(1, 2, 0, "3.5.30", "scheduled")
    source = Source(1, 2, 0, key=backup.key)
    start_plan = StartPlan("next", view.record.members[:2], views.CONFIG, source)
    view = with_record(view, ending=Ending("lost"), start_plan=start_plan)
    reports = [fenced(report, revision) for report, revision in zip(view.reports, (8, 7, 9))]

    def copies(me):
        peers = tuple(report for report in reports if report is not me)
        step = undo_copies.copy_first(
            replace(view, me=me, peers=peers, backups=(backup,)), view.record
        )
        return step is not None and isinstance(step.action, StoreOwnData)

    assert [copies(report) for report in reports] == [True, False, True]


@pytest.mark.parametrize("answers", [True, False])
def test_no_data_is_copied_from_a_survivor_that_does_not_answer(answers):
    view = stopped()
    source = Source(1, 9, 0, survivor="m2", data_id=view.peers[0].data_id)
    start_plan = StartPlan("next", view.record.members, views.CONFIG, source)
    view = with_record(view, ending=Ending("lost"), start_plan=start_plan)
    me, survivor, third = (fenced(report, 9) for report in view.reports)
    view = replace(view, me=me, peers=(survivor, third) if answers else (third,))
    assert isinstance(plan(view).action, Prepare) is answers


def test_revisions_keep_rising_after_a_record_that_was_rebuilt_has_forgotten_its_floor():
    view = stopped()
    order = RestoreOrder(3, NOTHING)
    view = with_record(view, generation=3, floor=0, ending=Ending("ordered", order))
    me, *peers = (
        replace(fenced(report, None, generation=3), orders=Orders(restore=order))
        for report in view.reports
    )
    view = replace(view, me=me, peers=tuple(peers), backups=(), statuses=())
    assert plan(view).action.record.start_plan.floor == 3 * REVISION_STEP


def test_a_copy_of_the_record_from_before_a_restore_does_not_stop_the_new_member():
    """With no store, an agent can hear such a copy from a peer before its disk is mounted."""
    view = views.whole(1)
    on_disk = replace(view.record, generation=2, token="next")
    view = with_record(view, ending=Ending("lost"))
    assert record_copies.newer_of(view.record, on_disk) is on_disk

    identity = replace(view.me.identity, generation=2, token="next")
    view = views.with_me(view, disk_state=replace(view.me.disk_state, identity=identity))
    assert plan(replace(view, store=StoreState.NONE, backups=())).action is None


@pytest.mark.parametrize("listed", [True, False])
def test_a_founder_that_a_restore_does_not_wait_for_does_not_start_the_ended_cluster(listed):
    view = views.whole(3, running=False, ready=False, serving=False)
    members = view.record.members[: 3 if listed else 1]
    record = replace(view.record, members=members, ending=Ending("ordered"))
    blank = DiskState(view.me.data_id)
    view = views.with_me(view, record=record, disk_state=blank, has_log=False, prepared="token")
    assert isinstance(plan(replace(view, peers=())).action, Activate) == listed


def test_the_compressed_copy_of_a_survivor_counts_as_the_start_of_the_next_generation():
    copy = Backup(1, 7, 100, "3.5.30", SURVIVOR)
    start = Start(copy.key, REVISION_STEP - 7, REVISION_STEP, "3.5.30")
    restored = Restored(100, "member i-0", 100, start=start)
    record = replace(views.whole(1).record, generation=2, restored=restored)
    source = Source(1, 7, 100, copy.stored_as(COMPRESSED, 1).key)
    assert loss.position(record, source) == (2, REVISION_STEP)


@pytest.mark.parametrize(("backup_age", "asks"), [(20, False), (7200, True), (None, True)])
def test_a_survivor_that_never_served_is_dated_by_the_data_before_it(backup_age, asks):
    """Its files are touched whenever etcd starts, so their time says nothing of its data."""
    view = replace(stopped(), statuses=(), log=(), now=10_000)
    survivor = Source(1, 5, view.now, survivor="m1", data_id="data")
    known = [survivor, Source(1, 9, view.now - 10, "backups/damaged")]
    if backup_age:
        known.append(Source(1, 2, view.now - backup_age, "backups/earlier"))
    lost = loss.of(view, view.record, survivor, known)
    assert bool(loss.refusal(view, survivor, lost)) is asks
    assert lost.span == (backup_age - 10 if backup_age else 0)
