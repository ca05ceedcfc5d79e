from dataclasses import replace

import pytest

from etcd_bootstrap.agent.observe.counters import RollbackCounters
from etcd_bootstrap.formats.agreement import Position
from etcd_bootstrap.formats.store_keys import COUNTERS
from etcd_bootstrap.stores.directory import DirectoryStore
from tests.support.views import whole

VIEW = whole(1, position=Position(5, 9, 9))
STOPPED = replace(VIEW.me, running=False, serving=False, position=None)


@pytest.fixture
def boot(tmp_path):
    """A new agent on the same disk and store."""
    (tmp_path / "member").mkdir()

    def boot():
        keeper = RollbackCounters(DirectoryStore(tmp_path), tmp_path, 0.0, lambda: None)
        keeper.recall()
        return keeper

    return boot


def serve(keeper, applied):
    keeper.advance(replace(VIEW.me, position=Position(5, applied, applied)))
    keeper.publish()


def test_an_idle_member_writes_nothing(boot, tmp_path):
    keeper, files = boot(), [tmp_path / COUNTERS, tmp_path / "member/mark.json"]
    serve(keeper, 9)
    for file in files:
        file.unlink()
    serve(keeper, 9)
    assert not any(file.exists() for file in files)


def test_a_mark_that_the_disk_did_not_take_is_told_to_nobody(boot, tmp_path):
    keeper = boot()
    serve(keeper, 9)
    (tmp_path / "member").rename(tmp_path / "away")
    serve(keeper, 10)
    (tmp_path / "away").rename(tmp_path / "member")
    assert not boot().complete(STOPPED, ()).rolled_back


def test_a_member_that_came_to_serve_on_an_older_disk_is_not_stopped_for_it_later(boot, tmp_path):
    for applied in (9, 10):
        serve(boot(), applied)
    (tmp_path / "member/mark.json").unlink()
    keeper = boot()
    assert keeper.complete(STOPPED, ()).rolled_back
    serve(keeper, 3)
    assert not boot().complete(STOPPED, ()).rolled_back


@pytest.mark.parametrize("name", [COUNTERS, "member/mark.json"])
def test_garbage_stops_no_member(boot, tmp_path, name):
    serve(boot(), 9)
    (tmp_path / name).write_text("garbage")
    assert not boot().complete(STOPPED, ()).rolled_back


def test_a_peer_remembers_across_a_power_cut_with_no_store(boot, tmp_path):
    keeper = RollbackCounters(None, tmp_path, 0.0, lambda: None)
    keeper.complete(VIEW.me, (replace(VIEW.peers[0], counters={"2": 7}),))
    serve(keeper, 9)
    assert (
        RollbackCounters(None, tmp_path, 0.0, lambda: None).complete(STOPPED, ()).counters["2"] == 7
    )
