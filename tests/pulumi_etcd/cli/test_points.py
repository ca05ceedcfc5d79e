"""`--at`, `--revision`, `verify` and the ranges, against a real agent and real etcd."""

import json
import re
import shutil
import tempfile
import time
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

import pytest

from etcd_bootstrap.archive.listing import list_backups
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import BackupPolicy, Timeouts
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.formats.store_keys import RECORD, SETTINGS, STATUSES
from etcd_bootstrap.stores.directory import DirectoryStore
from etcd_bootstrap.stores.statuses import read_statuses
from pulumi_etcd.cli import differences, points
from tests.support.accidents import (
    alter_log,
    checkpointed,
    chunks_of,
    flip_a_bit,
    has,
    put,
    reseal,
    shipped,
)
from tests.support.cluster import Cluster


def now():
    """A moment with no write close to it."""
    time.sleep(1.1)
    return datetime.now(timezone(timedelta(hours=2))).isoformat()


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    """A cluster that got three keys, and a copy of its store from then."""
    folder, policy = tmp_path_factory.mktemp("past"), BackupPolicy(continuous=True)
    with Cluster(
        folder, size=1, backups=policy, timeouts=Timeouts(drill=1.0, inspect=3600.0, checkpoint=0.5)
    ) as cluster:
        cluster.options["heartbeat"] = "1"
        cluster.form().store.write(SETTINGS, documents.dump(cluster.settings))
        cluster.until(lambda: cluster.leader.status.proof and cluster.leader.status.proof.proved)
        times, revisions = {}, {}
        for key in "abc":
            revisions[key] = put(cluster, key)
            shipped(cluster)
            times[key] = now()
        checkpointed(cluster, revisions["c"])
        cluster.until(
            lambda: cluster.leader.status.time > datetime.fromisoformat(times["c"]).timestamp()
        )
        shutil.copytree(cluster.store.path, folder / "copy")
        yield SimpleNamespace(
            cluster=cluster,
            times=times,
            revisions=revisions,
            copy=folder / "copy",
            chunks=chunks_of(cluster),
        )


@pytest.fixture
def store(past, tmp_path):
    return DirectoryStore(shutil.copytree(past.copy, tmp_path / "store"))


@pytest.fixture
def run(cli, store):
    return lambda *words, **more: cli(*words, "--store", store.path.as_uri(), **more)


@pytest.fixture
def keys(run, tmp_path):
    def downloaded(*point):
        run("download", *point, "-o", tmp_path / "got.db")
        found = differences.keys_in(tmp_path / "got.db", b"")
        (tmp_path / "got.db").unlink()
        return b"".join(sorted(found)).decode()

    return downloaded


def test_each_moment_and_revision_gives_its_own_keys_and_a_name_gives_the_snapshot(past, keys):
    assert [keys("--at", past.times[key]) for key in "ab"] == ["a", "ab"]
    assert keys("--revision", past.revisions["b"]) == "ab"
    assert keys("--at", past.times["c"]) == "abc"
    assert keys("latest") == keys() == ""


def test_the_ranges_that_are_shown_can_be_restored(past, run, keys):
    (span,) = json.loads(run("backups", "--json").out)["ranges"]
    assert (span["first_revision"], span["last_revision"]) == (1, past.revisions["c"])
    since, _, until = run("backups").err.splitlines()[-1].split()[:3]
    assert (keys("--at", since)[1:], keys("--at", until)) == ("", "abc")


def test_a_point_that_the_store_lacks_is_refused_with_what_it_has(past, run, store, tmp_path):
    def refusal(*point):
        return run("download", *point, "-o", tmp_path / "got.db", code=1).err

    assert "The store covers 20" in refusal("--at", "1h ago")
    assert f"only as far as revision {past.revisions['c']}" in refusal("--revision", 99)
    flip_a_bit(store.path / past.chunks[-2].key)
    assert f"{past.chunks[-2].key} is damaged" in refusal("--at", past.times["c"])
    store.delete(past.chunks[-2].key)
    (status,) = read_statuses(store)
    for revision in (past.revisions["a"], past.revisions["c"]):  # A status may lag.
        told = replace(status, revision=revision)
        store.write(f"{STATUSES}{status.name}.json", documents.dump(told))
        assert "the log lacks entries" in refusal("--at", past.times["c"])
    assert not list(tmp_path.glob("*got*")) and not list(tmp_path.glob(".pulumi-etcd-*"))


def test_a_moment_in_the_future_is_refused(run):
    assert "in the future" in run("download", "--at", "2999-01-02T03:04:05Z", code=1).err


def test_a_moment_past_the_end_of_a_log_that_stalled_is_refused(
    past, run, store, keys, tmp_path, monkeypatch
):
    monkeypatch.setattr(points, "HEARTBEAT", 0.0)
    (status,) = read_statuses(store)
    later = replace(status, revision=past.revisions["c"] + 5)
    store.write(f"{STATUSES}{status.name}.json", documents.dump(later))
    refusal = run("download", "--at", now(), "-o", tmp_path / "got.db", code=1).err
    assert f"reached revision {later.revision}, and the log ends at" in refusal
    assert keys("--at", past.times["b"]) == "ab"
    assert keys("--revision", past.revisions["c"]) == "abc"


def test_verify_compares_the_hash_and_fails_for_each_kind_of_harm(past, run, store):
    assert f"At revision {past.revisions['c']} the hash is" in run("verify").out
    last, sound = past.chunks[-1], store.read(past.chunks[-1].key).data
    alter_log(store, last.lineage, b"\x01c\x12\x01x", b"\x01c\x12\x01y")
    assert "and the cluster had" in run("verify", code=1).err
    store.write(last.key, sound)
    store.delete(past.chunks[-1].key)
    assert f"the cluster reached {past.revisions['c']}" in run("verify", code=1).err
    flip_a_bit(store.path / past.chunks[-2].key)
    assert f"{past.chunks[-2].key} is damaged" in run("verify", code=1).err
    flip_a_bit(store.path / list_backups(store)[-1].key)
    assert ".db.gz is damaged" in run("verify", code=1).err


def test_verify_opens_a_backup_of_the_first_release_and_says_what_it_could_not_do(run, store):
    for backup in list_backups(store):
        old = backup.key.replace(f"{backup.lineage}.i{backup.index}.", "")
        (store.path / backup.key).rename(store.path / old)
    shutil.rmtree(store.path / "members")
    status = Status("a", time.time(), "", "", generation=1, serving=True, revision=9)
    store.write(f"{STATUSES}a.json", documents.dump(status))
    assert "the log ends at revision 1" in run("verify", code=1).err
    shutil.rmtree(store.path / STATUSES)
    ran = run("verify")
    assert "restore to revision 1" in ran.out and "none was compared" in ran.err


def test_a_restore_to_a_moment_restarts_the_cluster_there(past, cli):
    where = "--store", past.cluster.store.path.as_uri()
    shown = cli("status", *where).out
    assert "Shipped log: " in shown and "Restore proved: " in shown
    assert "To go back: " in cli("restore", *where, "--at", past.times["a"], "--yes").out
    assert [has(past.cluster, key) for key in "abc"] == [True, False, False]
    assert put(past.cluster, "d") > past.revisions["c"]


@pytest.mark.parametrize(
    "text",
    ["2026-01-02T03:04:05Z", " 2026-01-02 03:04:05z\n", "2026-01-02T05:04:05.000000000+02:00"],
)
def test_a_time_may_be_typed_in_any_usual_way(text):
    assert points.at(text).time == 1767323045


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--at", "2026-01-02T03:04:05"], "time zone"),
        (["--at", "2026-13-02T03:04:05Z"], "--at"),
        (["--at", "10m"], '"10m ago"'),
        (["--at", "10 ago"], "with a unit"),
        (["--revision", "0"], "--revision"),
        (["latest", "--at", "1m ago"], "not allowed with"),
    ],
)
def test_a_point_that_is_unclear_is_refused(cli, words, cause):
    assert cause in cli("restore", *words, code=2).err


@pytest.mark.parametrize("where", ["TMPDIR", "the output"])
def test_a_long_path_does_not_hinder_a_replay(past, run, tmp_path, monkeypatch, where):
    folder = tmp_path / ("a long name, " * 9)
    folder.mkdir()
    if where == "TMPDIR":
        monkeypatch.setenv("TMPDIR", str(folder))
        monkeypatch.setattr(tempfile, "tempdir", None)
        assert "Verified" in run("verify").out
    else:
        run("download", "--revision", past.revisions["b"], "-o", folder)
        assert len(list(folder.glob("*.db"))) == 1


def test_a_snapshot_that_is_wrong_under_a_right_checksum_gives_way_to_an_earlier_one(
    past, store, keys, tmp_path, run
):
    run("download", "--revision", past.revisions["b"], "-o", tmp_path / "b.db")
    (first,), middle = list_backups(store), past.chunks[-2]
    wrong = replace(first, revision=middle.revision, index=middle.last, time=first.time + 1)
    data = (tmp_path / "b.db").read_bytes()
    assert b"\x2a\x01x" in data
    index = re.compile(rb"(?<=consistent_index)\0.{7}", re.DOTALL)
    data = index.sub(lambda _: middle.last.to_bytes(8, "big"), data)
    Archive(store).write(wrong.key, [reseal(data.replace(b"\x2a\x01x", b"\x2a\x01y"))])
    assert "and the cluster had" in run("verify", code=1).err
    run("download", "--revision", past.revisions["c"], "-o", tmp_path / "c.db")
    assert {kv.value for kv in differences.keys_in(tmp_path / "c.db", b"").values()} == {b"x"}


def test_two_clusters_in_one_store_are_named_and_never_confused(past, cli, run, store, keys):
    ours, url = past.chunks[0].lineage, store.path.as_uri()
    (first,) = list_backups(store)
    rehearsal = replace(first, lineage="0badc0de", revision=10**12, time=first.time + 60)
    store.write(rehearsal.key, store.read(first.key).data)
    assert keys("--revision", past.revisions["c"]) == "abc"

    store.delete(RECORD)
    for command in ("verify", "backups", "download"):
        refusal = run(command, code=1).err
        assert "several clusters" in refusal and ours in refusal and "0badc0de" in refusal
    assert f"revision {past.revisions['c']}" in cli("verify", "--store", f"{url}#{ours}").out

    successor = replace(rehearsal, generation=2)
    (store.path / rehearsal.key).rename(store.path / successor.key)
    assert "0badc0de" in run("verify").out
