from dataclasses import replace

from etcd_bootstrap.formats.report import Want
from etcd_bootstrap.rules.model.actions import Compact, Defragment
from etcd_bootstrap.rules.planner import plan
from etcd_bootstrap.rules.remembering.memory import Memory
from tests.support import views

QUOTA = 2 << 30


def full(me):
    """As etcd reports it after a compaction that no write has followed: nothing seems free."""
    view = views.whole(me, db_size=QUOTA, db_in_use=QUOTA)
    return replace(view, revision=50, alarms=((1, "NOSPACE"),))


def test_a_full_follower_compacts_and_then_defragments_though_nothing_seems_free():
    memory = Memory()
    assert plan(memory.complete(full(2), 0)).action == Compact(50)
    memory.succeeded(Compact(50), 0)
    assert plan(memory.complete(full(2), 1)).action.record.turn == 2


def test_live_data_is_blamed_only_once_every_member_has_defragmented():
    memory = Memory()
    memory.succeeded(Compact(50), 0)
    memory.succeeded(Defragment(online=True), 0)
    view = memory.complete(full(1), 1)
    assert view.me.want is Want.NOTHING
    assert "live data (2048 MiB) fills the quota" in plan(view).sentence
    waiting = tuple(replace(peer, want=Want.DEFRAGMENT) for peer in view.peers)
    assert "the members defragment" in plan(replace(view, peers=waiting)).sentence


def test_a_defragmentation_from_before_the_alarm_does_not_count():
    memory = Memory()
    memory.succeeded(Defragment(online=True), 0)
    memory.complete(views.whole(2), 1)
    assert memory.complete(full(2), 2).me.want is Want.DEFRAGMENT
