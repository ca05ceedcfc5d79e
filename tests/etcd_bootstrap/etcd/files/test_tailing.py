"""Following a log that is still being written."""

import pytest

from etcd_bootstrap.etcd.files.tailing import Cursor, Gap
from tests.support.wal import Log


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path)


def taken(cursor, applied, term):
    return [entry.data.decode() for entry in cursor.through(applied, term)]


def test_what_etcd_has_applied_is_given_before_its_log_says_that_it_is_committed(log):
    cursor = Cursor([log.entries(1, 1, 3).folder], 0)
    assert taken(cursor, 2, 1) == ["1/1", "1/2"]
    log.cut(4).entries(1, 4, 4)
    assert taken(cursor, 4, 1) == ["1/3", "1/4"]


def test_a_deposed_leaders_entries_are_never_given(log):
    cursor = Cursor([log.entries(1, 1, 4).commit(1).folder], 0)
    assert taken(cursor, 3, 2) == ["1/1"]  # It has applied entries that it has yet to log.
    log.entries(2, 2, 3)
    assert taken(cursor, 3, 2) == ["2/2", "2/3"]


def test_entries_of_an_earlier_term_wait_for_the_logs_own_word(log):
    cursor = Cursor([log.entries(1, 1, 3).folder], 0)
    assert taken(cursor, 2, 2) == []
    log.commit(3)
    assert taken(cursor, 2, 2) == ["1/1", "1/2"]


def test_a_record_that_is_half_written_is_read_once_it_is_whole(log):
    whole = log.entries(1, 1, 2, size=40).segments[0].read_bytes()
    for cut in range(16, 130, 7):
        log.alter(lambda _, cut=cut: whole[:-cut] + bytes(4096))
        cursor = Cursor([log.folder], 1)
        assert taken(cursor, 2, 1) == []
        log.alter(lambda _: whole)
        assert taken(cursor, 2, 1) == ["1/2" * 40]


@pytest.mark.parametrize(
    "accident",
    [
        lambda log: log.cut(4).entries(1, 4, 5).segments[0].unlink(),
        lambda log: log.snapshot(2, 3).entries(2, 4, 5).commit(5),
        lambda log: log.snapshot(2, 4).entries(2, 5, 5).commit(5),
        lambda log: log.cut(4).entries(1, 4, 5).alter(lambda d: d.replace(b"1/2", b"1/7"), 0),
    ],
    ids=["purged", "overruled by a snapshot", "passed by a snapshot", "damaged"],
)
def test_a_gap_is_never_crossed(log, accident):
    accident(log.entries(1, 1, 3))
    with pytest.raises(Gap):
        taken(Cursor([log.folder], 1), 5, 2)


def test_a_members_own_snapshot_is_no_gap(log):
    log.entries(1, 1, 3).snapshot(1, 3).entries(1, 4, 4)
    assert taken(Cursor([log.folder], 1), 4, 1) == ["1/2", "1/3", "1/4"]
