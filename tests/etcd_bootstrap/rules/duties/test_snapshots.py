from dataclasses import replace

import pytest

from etcd_bootstrap.formats.orders import Orders
from etcd_bootstrap.formats.proof import Proof
from etcd_bootstrap.formats.settings import BackupPolicy
from etcd_bootstrap.rules.duties import inspecting, snapshots
from etcd_bootstrap.rules.model.jobs import Inspect, Job, Ship, Shipment, TakeSnapshot
from etcd_bootstrap.rules.model.timekeeping import TimeOfDay
from tests.support import chunks, views

SHIPPED = BackupPolicy(continuous=True)
START = 10_000
LAST = replace(chunks.base(1, START), version=views.CONFIG.version)


def inspected(policy=SHIPPED, now=START, backups=(LAST,), log=(), proved=True, gap=0, **changes):
    """The leader's view, just after it has listed a store with these objects."""
    view = views.whole(1, orders=changes.pop("orders", Orders()))
    shipment = Shipment(now, 0.0, 0, (gap, "a gap"))
    jobs = {Ship: Job(True, result=shipment), **changes.pop("jobs", {})}
    settings = replace(view.settings, backups=policy)
    view = replace(view, settings=settings, now=now, jobs=jobs, **changes)
    duty, proof = inspecting.inspect(view), Proof(chunks.LINEAGE, proved=now if proved else -1e9)
    found = inspecting.conclude(duty, 1, chunks.catalog(backups, log), {}, proof)
    return replace(view, jobs={**jobs, Inspect: Job(duty=duty, result=found, runs=1, age=0.0)})


def minutes(policy, **state):
    """From one snapshot to the next."""
    views_ = (inspected(policy, START + 60 * minute, **state) for minute in range(1500))
    return next((minute for minute, view in enumerate(views_) if snapshots.take(view)), None)


@pytest.mark.parametrize(
    ("policy", "state", "expected"),
    [
        (SHIPPED, {}, 360),
        (SHIPPED, {"proved": False}, 15),
        (SHIPPED, {"log": [chunks.chunk(2, 1_000_002)]}, 15),
        (SHIPPED, {"log": [replace(chunks.chunk(2, 3), size=1 << 30)]}, 15),
        (SHIPPED, {"gap": 2}, 0),
        (SHIPPED, {"gap": 1}, 360),
        (SHIPPED, {"log": [chunks.chunk(3, 4)]}, 0),
        (SHIPPED, {"backups": ()}, 0),
        (SHIPPED, {"backups": [replace(LAST, version="3.4.45")]}, 0),
        (SHIPPED, {"backups": [replace(LAST, index=0)]}, 0),
        (SHIPPED, {"backups": [LAST, replace(LAST, time=START * 99)]}, 360),
        (replace(SHIPPED, interval=3600, fixed=True), {}, 60),
        (replace(SHIPPED, interval=3600, fixed=True), {"proved": False}, 15),
        (replace(SHIPPED, interval=86400, fixed=True), {}, 360),
        (replace(SHIPPED, interval=120, fixed=True), {"proved": False}, 2),
        (BackupPolicy(), {}, 15),
        (BackupPolicy(86400), {}, 1440),
        (BackupPolicy(0), {}, None),
    ],
)
def test_snapshots_come_as_often_as_the_log_needs_them(policy, state, expected):
    assert minutes(policy, **state) == expected


@pytest.mark.parametrize(("age", "due"), [(24, False), (25, True)])
def test_gaps_that_keep_coming_do_not_keep_a_member_taking_snapshots(age, due):
    mended = Job(duty=TakeSnapshot("scheduled", fills_gap=True), result=LAST, runs=1, age=age)
    assert bool(snapshots.take(inspected(gap=2, jobs={TakeSnapshot: mended}))) == due


def test_an_order_for_a_backup_is_obeyed_once_even_if_the_backup_has_gone():
    ordered = Orders(serial=7, backup=7)
    assert snapshots.take(inspected(orders=ordered)) == TakeSnapshot("manual-7")
    view = inspected(orders=ordered, backups=[replace(LAST, label="manual-7")])
    noted = snapshots.note_manual(view, view.record).action.record
    assert snapshots.take(view) is None
    assert snapshots.take(views.with_me(inspected(orders=ordered), record=noted)) is None


def test_nothing_is_pruned_while_the_clocks_disagree():
    taken = {TakeSnapshot: Job(result=LAST, runs=1, age=0.0)}
    assert snapshots.prune(inspected(jobs=taken)).good == LAST
    assert snapshots.prune(inspected(jobs=taken, time=TimeOfDay(doubt="they differ"))) is None
