"""Holding the part of etcd's log that the store does not have."""

import os
import shutil
from types import SimpleNamespace

import pytest

from etcd_bootstrap.agent.data_dir import DataDir
from etcd_bootstrap.agent.jobs import holding
from etcd_bootstrap.archive.listing import list_backups
from etcd_bootstrap.etcd.files import wal
from etcd_bootstrap.rules.model.jobs import HoldLog
from tests.support.accidents import catalog_of, has, put, restore_from_nothing, shipped
from tests.support.cluster import SHIPPED, UNMERGED, Cluster


def test_files_are_held_until_they_are_shipped_or_their_room_is_needed(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    data_dir = DataDir(tmp_path)
    data_dir.log.mkdir(parents=True)
    names = [f"{n:016x}-{10 * n:016x}.wal" for n in range(4)]
    for name in names:
        (data_dir.log / name).touch()

    def held(*fields):
        holding.hold(data_dir, HoldLog(*fields))
        return sorted(os.listdir(data_dir.held_log))

    assert held(True, 0, 100) == names
    for name in names[:3]:
        (data_dir.log / name).unlink()
    assert held(True, 9, 100) == names
    assert held(True, 15, 100) == names[1:]
    assert held(True, 15, 101) == names[3:]
    assert held(False, 15, 100) == []


@pytest.mark.long
def test_a_store_that_is_down_while_etcd_deletes_its_log_misses_nothing(tmp_path):
    flags = {"max-wals": "1", "snapshot-count": "10"}
    with Cluster(tmp_path, size=1, backups=SHIPPED, flags=flags, timeouts=UNMERGED) as cluster:
        (node,) = cluster.form().nodes
        shipped(cluster, put(cluster, "before"))
        data_dir, away = DataDir(node.disk), cluster.store.path.rename(tmp_path / "away")
        (first,) = wal.segments(data_dir.log)
        with node.client() as client:
            for number in range(150):
                client.put("big", bytes(1_000_000))
                if number % 50 == 0:
                    newest = wal.segments(data_dir.log)[-1].name
                    cluster.until((data_dir.held_log / newest).exists)
        revision = put(cluster, "meanwhile")
        cluster.until(lambda: not first.exists())
        away.rename(cluster.store.path)
        shipped(cluster, revision)
        assert len(catalog_of(cluster).ranges) == len(list_backups(cluster.store)) == 1
        cluster.until(lambda: not (data_dir.held_log / first.name).exists())
        restore_from_nothing(cluster)
        assert has(cluster, "meanwhile")
