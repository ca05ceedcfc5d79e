"""Logs written by hand, for what is hard to make etcd do. `test_replay` reads etcd's own."""

import tracemalloc

import pytest

from etcd_bootstrap.errors import Damaged
from etcd_bootstrap.etcd.files.wal import Tail
from tests.support.wal import Log


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path)


def test_the_tail_runs_across_segments_and_knows_what_is_committed(log):
    log.entries(1, 1, 700).commit(699).cut(701).entries(2, 701, 702)
    log.alter(lambda data: data + bytes(4096))
    tail = Tail(log.folder, 698)
    assert (tail.commit, tail.last, tail.term) == (699, 702, 2)
    assert [entry.number for entry in tail.entries(tail.commit)] == [699]
    for after in (0, 1, 699, 700):
        assert log.after(after) == [f"1/{n}" for n in range(after + 1, 701)] + ["2/701", "2/702"]


def test_with_no_tail_the_term_is_still_known(log):
    ahead = Tail(log.entries(4, 1, 3).folder, 9)  # From 3.6 a database can be ahead of its log.
    for tail in (ahead, Tail(log.cut(4).folder, 3)):
        assert (tail.term, list(tail.entries(tail.last))) == (4, [])


def test_an_index_that_comes_again_replaces_the_rest(log):
    log.entries(1, 1, 600).cut(601).entries(1, 601, 602).entries(3, 3, 5).entries(4, 5, 5)
    assert log.after(1) == ["1/2", "3/3", "3/4", "4/5"]
    assert log.after(5) == []
    log.cut(6).entries(4, 6, 6)
    assert log.after(4) == ["4/5", "4/6"]


def test_the_tail_is_the_same_wherever_reading_begins(log):
    log.entries(1, 1, 40, size=2000).commit(20).entries(2, 21, 30, size=2000)
    for after in range(31):
        tail = Tail(log.folder, after)
        found = [(entry.number, entry.term) for entry in tail.entries(tail.last)]
        assert found == [(n, 1 + (n > 20)) for n in range(after + 1, 31)]
        assert (tail.term, tail.commit) == (2, max(after, 20))


def test_a_members_own_snapshot_changes_nothing(log):
    log.entries(1, 1, 2).entries(2, 3, 4).snapshot(1, 2).snapshot(2, 3)
    assert log.after(2) == ["2/3", "2/4"]
    assert log.after(3) == ["2/4"]


def test_a_leaders_snapshot_replaces_the_log(log):
    log.entries(1, 1, 9).snapshot(2, 5)
    assert (log.after(5), Tail(log.folder, 5).term) == ([], 2)
    assert log.entries(2, 6, 6).after(5) == ["2/6"]
    with pytest.raises(Damaged, match="from entry 5, which the database lacks"):
        log.after(3)


def test_a_gap_is_never_crossed(log):
    log.entries(1, 1, 2).cut(3).entries(1, 3, 4).cut(5).entries(1, 5, 6)
    log.segments[0].unlink()
    assert log.after(2) == ["1/3", "1/4", "1/5", "1/6"]
    with pytest.raises(Damaged, match="lacks entry 2"):
        log.after(1)
    with pytest.raises(Damaged, match="lacks entry 7"):
        log.commit(7).after(2)


@pytest.mark.parametrize("rest", [0, 4096])
def test_a_write_that_was_cut_short_ends_the_log(log, rest):
    log.entries(1, 1, 2).entries(1, 3, 3, size=1000)
    log.alter(lambda data: data[:1024] + bytes(rest))
    assert log.after(0) == ["1/1", "1/2"]
    with pytest.raises(Damaged, match="damaged at byte"):
        log.cut(4).after(0)


@pytest.mark.parametrize("where", [b"1/2", b"1/3"])
def test_one_flipped_bit_in_the_tail_is_damage(log, where):
    log.entries(1, 1, 3).alter(lambda data: data.replace(where, b"0" + where[1:]))
    with pytest.raises(Damaged, match=r"damaged at byte \d+ of 0{16}-0{16}.wal"):
        log.after(1)


def test_damage_long_before_the_tail_costs_nothing(log):
    log.entries(1, 1, 599, size=50).entries(1, 600, 600)
    log.alter(lambda data: data.replace(b"1/17", b"0/17", 1))
    assert log.after(599) == ["1/600"]


def test_zeros_do_not_pass_for_a_record(log):
    log.alter(lambda _: (16).to_bytes(8, "little") + bytes(16))
    log.crc = 0
    with pytest.raises(Damaged, match="at byte 0"):
        log.cut(1).entries(1, 1, 1).after(0)


def test_a_missing_log_is_said_to_be_missing(tmp_path):
    with pytest.raises(Damaged, match="missing"):
        Tail(tmp_path, 0)


def test_a_long_tail_is_read_in_little_memory(log):
    log.entries(1, 1, 100, size=20_000)
    tracemalloc.start()
    try:
        tail = Tail(log.folder, 0)
        size = sum(len(entry.data) for entry in tail.entries(tail.last))
        assert tracemalloc.get_traced_memory()[1] < size / 5
    finally:
        tracemalloc.stop()
