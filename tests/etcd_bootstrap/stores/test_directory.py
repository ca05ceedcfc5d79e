import os
import subprocess
import sys
import time

import pytest

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.stores.directory import DirectoryStore

COUNT = """
import sys
from etcd_bootstrap.errors import Conflict
from etcd_bootstrap.stores.directory import DirectoryStore
store, done = DirectoryStore(sys.argv[1]), 0
sys.stdin.read()
while done < 25:
    stored = store.read("count")
    try:
        store.swap("count", b"%d" % (int(stored.data) + 1), stored.version)
        done += 1
    except Conflict:
        pass
"""
CRASH = """
import os, sys
from etcd_bootstrap.stores.directory import DirectoryStore
DirectoryStore(sys.argv[1]).upload("backups/half.db", (os._exit(1) for _ in "x"))
"""


def test_processes_that_race_lose_no_update(tmp_path):
    store = DirectoryStore(tmp_path)
    store.write("count", b"0")
    command = [sys.executable, "-c", COUNT, tmp_path]
    counters = [subprocess.Popen(command, stdin=subprocess.PIPE) for _ in range(3)]
    for counter in counters:
        counter.stdin.close()
    assert [counter.wait() for counter in counters] == [0, 0, 0]
    assert store.read("count").data == b"75"


def test_a_crashed_upload_is_never_listed_and_is_cleared_once_it_is_old(tmp_path):
    store = DirectoryStore(tmp_path)
    subprocess.run([sys.executable, "-c", CRASH, tmp_path], check=False)
    (leftover,) = (tmp_path / "backups").iterdir()
    assert store.entries("") == []
    store.upload("backups/one.db", [b"1"])
    assert leftover.exists()
    os.utime(leftover, (0, 0))
    store.upload("backups/two.db", [b"2"])
    assert sorted(os.listdir(tmp_path / "backups")) == ["one.db", "two.db"]


def test_a_callers_clock_that_is_ahead_clears_no_recent_upload(tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-c", CRASH, tmp_path], check=False)
    (leftover,) = (tmp_path / "backups").iterdir()
    tomorrow = time.time() + 86400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    DirectoryStore(tmp_path).upload("backups/one.db", [b"1"])
    assert leftover.exists()


def test_a_live_upload_is_kept_however_old_it_looks(tmp_path):
    def chunks():
        (partial,) = (tmp_path / "backups").iterdir()
        os.utime(partial, (0, 0))
        DirectoryStore(tmp_path).upload("backups/other.db", [b"2"])
        yield b"1"

    store = DirectoryStore(tmp_path)
    store.upload("backups/slow.db", chunks())
    assert store.read("backups/slow.db").data == b"1"


def test_the_clock_is_read_once_a_second_and_leaves_nothing_behind(tmp_path, monkeypatch):
    elapsed, folder = 0.0, tmp_path / "share"
    monkeypatch.setattr(time, "monotonic", lambda: elapsed)
    folder.mkdir()
    store = DirectoryStore(folder)
    first = store.now()
    folder.rmdir()
    elapsed = 0.5
    assert store.now() == pytest.approx(first + 0.5, abs=0.001)
    elapsed = 1.0
    assert store.now() is None
    assert not folder.exists()


def test_deleted_backups_leave_nothing_behind(tmp_path):
    store = DirectoryStore(tmp_path)
    store.upload("backups/one.db", [b"1"])
    store.delete("backups/one.db")
    assert os.listdir(tmp_path / "backups") == []


def test_a_missing_folder_is_named_and_not_made(tmp_path):
    with pytest.raises(PlatformError, match="share is missing: mount or create it"):
        DirectoryStore(tmp_path / "share").write("status/a.json", b"{}")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("key", ["", "/absolute", "../outside", "a//b", "a/.hidden"])
def test_a_key_stays_inside_the_folder(tmp_path, key):
    with pytest.raises(PlatformError, match="is not a key"):
        DirectoryStore(tmp_path).read(key)
