from dataclasses import replace

from etcd_bootstrap.formats.orders import RestoreOrder
from etcd_bootstrap.formats.record import Ending
from etcd_bootstrap.rules.model.view import StoreState, Timer
from etcd_bootstrap.rules.planner import plan
from tests.support import views


def forced(gone):
    """With no store, `m1` and `m2` have stopped for a forced restore, and `m3` is silent."""
    view = views.whole(1, running=False, ready=False, serving=False)
    record = replace(view.record, ending=Ending("ordered", RestoreOrder(1, force=True, gone=gone)))
    me, peer = (
        replace(report, record=record, disk_state=replace(report.disk_state, fenced=1, revision=5))
        for report in view.reports[:2]
    )
    return replace(
        view,
        settings=replace(view.settings, members=view.machines),
        me=me,
        peers=(peer,),
        store=StoreState.NONE,
        backups=(),
        timers={(Timer.ENDING, None): 3600},
    )


def test_with_no_store_a_forced_restore_passes_over_only_the_members_that_it_names():
    refused = plan(forced(gone=()))
    assert (refused.action, refused.reason) == (None, "with no store, every member must answer: m3")
    assert [member.name for member in plan(forced(("m3",))).action.record.start_plan.members] == [
        "m1",
        "m2",
    ]
