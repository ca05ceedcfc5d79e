"""Set-aside data goes only when its room is wanted, and only once the store has it."""

import fcntl
import gzip
import hashlib
import os
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

from etcd_bootstrap.agent.data_dir import DATABASE, DataDir
from etcd_bootstrap.agent.jobs import pruning
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.errors import AgentError, PlatformError
from etcd_bootstrap.etcd.files import snapshot
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.orders import NOTHING, Orders, RestoreOrder
from etcd_bootstrap.host import files
from etcd_bootstrap.rules.duties import set_aside
from etcd_bootstrap.rules.model.actions import wait
from etcd_bootstrap.rules.model.jobs import Job, PruneSetAside
from etcd_bootstrap.rules.model.view import StoreState
from etcd_bootstrap.rules.reporting.describing import describe
from etcd_bootstrap.rules.upkeep import space
from etcd_bootstrap.stores.directory import DirectoryStore
from tests.support import views
from tests.support.cluster import Cluster

MIB = 1 << 20
NAMES = [f"2026010{day}T000000Z-{9 - day}abc" for day in (1, 2, 3)]
VIEW = views.whole(1)


class Disk:
    """Three directories of 2 MiB are set aside, and `spare` MiB are left over for an empty etcd."""

    def __init__(self, folder, monkeypatch):
        self.path, self.spare = folder / "disk", -100
        (folder / "store").mkdir()
        self.store = DirectoryStore(folder / "store")
        self.contents = {name: os.urandom(2 * MIB) for name in NAMES}
        for name, content in self.contents.items():
            self.put(f"set-aside/{name}/{DATABASE}", content)
        size = files.size(self.path) + space.quota(VIEW.me) + set_aside.WAL_RESERVE

        def usage(_):
            return SimpleNamespace(free=size + self.spare * MIB - files.size(self.path))

        monkeypatch.setattr(shutil, "disk_usage", usage)

    def put(self, name, content):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(content)

    def prune(self, view=VIEW):
        """What the status says after the rule, and the job if that is due."""
        data_dir = DataDir(self.path)
        view = replace(view, store=view.store if self.store else StoreState.NONE)
        jobs, duty = {}, set_aside.prune(replace(view, disk=data_dir.measure()))
        try:
            notice, error = duty and pruning.prune(Archive(self.store), data_dir, duty, view), ""
        except AgentError as raised:
            notice, error = None, str(raised)
        jobs[PruneSetAside] = replace(Job().after(duty, notice, error), age=0)
        view = replace(view, disk=data_dir.measure(), jobs=jobs)
        return "; ".join(describe(view, wait("")).troubles.values())

    @property
    def left(self):
        return sorted(os.listdir(self.path / "set-aside"))


@pytest.fixture
def disk(tmp_path, monkeypatch):
    return Disk(tmp_path, monkeypatch)


@pytest.mark.parametrize(("spare", "pruned"), [(1, 0), (-1, 1), (-3, 2), (-100, 3)])
def test_the_oldest_go_until_etcd_can_grow_to_its_quota(disk, spare, pruned):
    disk.spare = spare
    assert ("is pruned for room" in disk.prune()) == bool(pruned)
    assert (disk.left, os.listdir(disk.path)) == (NAMES[pruned:], ["set-aside"])
    stored = {e.key: gzip.decompress(disk.store.read(e.key).data) for e in disk.store.entries("")}
    assert stored == {
        f"members/set-aside/m1_{name}.db.gz": content + hashlib.sha256(content).digest()
        for name, content in list(disk.contents.items())[:pruned]
    }


@pytest.mark.parametrize("known_from", ["own", "peer", "backup"])
def test_room_is_kept_for_the_two_copies_of_a_restore(disk, known_from):
    disk.spare, view = 3, VIEW
    if known_from == "own":
        disk.put(f"etcd/{DATABASE}", os.urandom(2 * MIB))
    elif known_from == "peer":
        view = replace(VIEW, peers=(replace(VIEW.peers[0], db_size=2 * MIB),))
    else:
        view = replace(VIEW, backups=(Backup(1, 1, 1, "3.5.30", "scheduled", 2 * MIB),))
    disk.prune(view)
    assert disk.left == NAMES[1:]


def test_copies_that_are_staged_already_are_not_counted_twice(disk):
    disk.spare = 1
    for name in ("incoming.db", f"staged/{DATABASE}", f".staged.partial/{DATABASE}"):
        disk.put(name, os.urandom(2 * MIB))
    assert (disk.prune(), disk.left) == ("", NAMES)


def test_with_no_store_nothing_is_pruned_and_the_status_says_what_to_do(disk):
    disk.store = None
    assert "(there is no store to copy it to): grow the disk" in disk.prune()
    assert disk.left == NAMES


@pytest.mark.parametrize(
    "view", [views.with_me(VIEW, orders=Orders(paused=True)), views.with_me(VIEW, disk_state=None)]
)
def test_nothing_is_pruned_while_paused_or_without_the_disk(disk, view):
    assert (disk.prune(view), disk.left) == ("", NAMES)


def refuse(*_):
    raise PlatformError("access denied")


@pytest.mark.parametrize(
    ("method", "fault", "words"),
    [
        ("upload", refuse, "access denied"),
        ("download", refuse, "access denied"),
        ("download", lambda _: [b"other" + hashlib.sha256(b"other").digest()], "did not give back"),
    ],
)
def test_nothing_is_pruned_unless_the_store_gives_it_back(disk, monkeypatch, method, fault, words):
    monkeypatch.setattr(disk.store, method, fault)
    assert words in disk.prune()
    assert disk.left == NAMES


def test_what_cannot_be_copied_is_in_use_or_is_not_the_agents_is_passed_over(disk):
    aside = disk.path / "set-aside"
    (aside / NAMES[0] / DATABASE).rename(aside / NAMES[0] / "member/0.wal")
    disk.put(f"set-aside/keep/{DATABASE}", b"mine")
    with open(aside / NAMES[1] / DATABASE) as opened:
        fcntl.flock(opened, fcntl.LOCK_EX)
        assert f"{NAMES[0]}/{DATABASE} cannot be read" in disk.prune()
    assert disk.left == [*NAMES[:2], "keep"]


def test_what_a_crash_left_half_deleted_is_cleared(disk):
    disk.put(f".pruned/{DATABASE}", b"half")
    disk.prune()
    assert (disk.left, os.listdir(disk.path)) == ([], ["set-aside"])


def test_an_agent_whose_disk_cannot_hold_its_quota_moves_old_data_to_the_store(tmp_path):
    flags = {"quota-backend-bytes": str(shutil.disk_usage(tmp_path).total)}
    with Cluster(tmp_path, size=1, flags=flags) as cluster:
        (node,) = cluster.form().nodes
        with node.client() as client:
            revision = client.put("replaced", b"1")
        cluster.order(restore=RestoreOrder(1, NOTHING))
        cluster.settle(generation=2)
        node.says("is pruned for room")
        assert not os.listdir(node.disk / "set-aside")
        (copy,) = cluster.store.entries(pruning.SET_ASIDE)
        file, tools = tmp_path / "copy.db", cluster.binaries / cluster.settings.etcd.version
        files.write(file, cluster.archive.read(copy.key))
        assert snapshot.has_hash(file) and snapshot.revision(tools, file) == revision
