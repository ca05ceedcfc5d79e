"""The files of a real member that was killed, with no agent."""

import shutil
from types import SimpleNamespace

import pytest

from etcd_bootstrap.agent.act import salvage
from etcd_bootstrap.agent.data_dir import DataDir
from etcd_bootstrap.etcd.files import snapshot
from etcd_bootstrap.formats.disk_state import DiskState
from tests.support.etcd import eventually, running

WRITTEN = 6


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed")
    with running(folder, settings={"backend-batch-interval": "1h"}) as (member,):
        while member.client.put("key", b"value") < WRITTEN:
            pass
        member.kill()
    member.data_dir.rename(folder / "etcd")
    disk = DataDir(folder)
    # A process that is killed lets go of its locks one by one.
    revision = eventually(lambda: snapshot.revision(member.tools, disk.database))
    log, has_tail = salvage.inspect(disk, revision)
    assert has_tail and log.revision < WRITTEN
    return disk, member.tools, log


def test_in_doubt_it_still_gives_what_is_committed(killed):
    disk, tools, log = killed
    revision, whole = salvage.replay(disk, tools, log, "")
    assert (revision, whole.omission) == (WRITTEN, "")
    assert disk.offered(DiskState("", log=whole)) == disk.replayed
    revision, part = salvage.replay(disk, tools, log, "deposed")
    assert log.revision < revision == WRITTEN - whole.uncommitted
    assert (part.uncommitted, bool(part.omission)) == (0, bool(whole.uncommitted))


def falls_back(disk, tools, log):
    disk.replayed.write_text("from before a crash")
    revision, after = salvage.replay(disk, tools, log, "")
    assert (revision, disk.offered(DiskState("", log=after))) == (log.revision, disk.database)
    assert not list(disk.path.parent.glob("*replayed*"))
    return after.omission


def test_with_no_room_it_gives_the_database_and_says_so(killed, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100 << 20))
    assert " MiB, and the disk has 100 MiB free" in falls_back(*killed)


def test_if_etcd_fails_it_gives_the_database_and_says_so(killed, tmp_path):
    disk, tools, log = killed
    (partial := tmp_path / tools.name).mkdir()
    for tool in tools.glob("etcd?tl"):
        (partial / tool.name).symlink_to(tool)
    assert "could not be replayed (etcd exited in the replay" in falls_back(disk, partial, log)
