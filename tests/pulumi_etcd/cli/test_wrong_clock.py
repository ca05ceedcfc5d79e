"""Orders given from a computer whose clock is wrong. The test answers in the agents' place."""

import time
from dataclasses import replace

import pytest

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.settings import EtcdConfig, Settings
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.formats.store_keys import SETTINGS, STATUSES
from etcd_bootstrap.stores.directory import DirectoryStore
from pulumi_etcd.cli.target import Target, at_store, fresh

right_time = time.time
SERVING = Status("main-0", 0, "serving", "fine", serving=True, voters=("main-0",))
MANUAL = Backup(1, 7, 1_700_000_000, "3.6.5", "manual-1", lineage="0123abcd", index=20)


class Store(DirectoryStore):
    def report(self, age=0, **changes):
        status = replace(SERVING, time=right_time() - age, **changes)
        self.write(f"{STATUSES}main-0.json", documents.dump(status))


@pytest.fixture(params=[1200, -1200])
def store(request, tmp_path, monkeypatch):
    (tmp_path / "store").mkdir()
    store = Store(tmp_path / "store")
    store.write(SETTINGS, documents.dump(Settings("main", 1, EtcdConfig("3.6.5"))))
    store.report()
    monkeypatch.setattr(time, "time", lambda: right_time() + request.param)
    return store


@pytest.fixture
def run(cli, store):
    return lambda *words, **options: cli(*words, "--store", store.path.as_uri(), **options)


def test_a_target_tells_the_agents_time_from_one_read(store, monkeypatch):
    target = at_store(store.path.as_uri())
    assert target.now() == pytest.approx(right_time(), abs=2)
    monkeypatch.delattr(Target, "statuses")
    assert target.now() == pytest.approx(right_time(), abs=2)
    assert target.clock_warning().startswith("this computer's clock is 20 min")


def test_a_target_that_cannot_be_read_tells_this_computers_time(tmp_path):
    for address in ({}, {"url": (tmp_path / "unmounted").as_uri()}):
        target = Target("main", address)
        assert target.now() == pytest.approx(time.time(), abs=2)
        assert target.clock_warning() == ""


def test_a_status_from_the_future_is_not_fresh_and_hides_no_other():
    left = replace(SERVING, name="gone", time=9000, voters=("gone",))
    assert fresh([left, SERVING], 10) == [SERVING]


def test_a_pause_is_followed_to_its_end(run, store, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: store.report(orders=1, paused=True))
    assert "main is paused" in run("pause", "--timeout=1s").out


def test_dead_agents_are_not_taken_to_obey_and_the_timeout_names_the_clock(run, store):
    store.report(age=1200, orders=9, paused=True)
    assert "is paused" not in run("pause", "--timeout=0.2s").out
    run("resume", "--no-wait")
    store.report(age=1200)
    assert "clock is 20 min" in run("backup", "--timeout=0.2s", code=1).err


@pytest.mark.parametrize(
    ("reported", "verified"),
    [
        pytest.param({}, True, id="itself"),
        pytest.param({"label": "scheduled", "index": 21, "time": 5}, True, id="a later one"),
        pytest.param({"label": "scheduled", "time": 5}, True, id="a later one, with no writes"),
        pytest.param({"label": "scheduled"}, False, id="an earlier one, with no writes"),
        pytest.param({"label": "scheduled", "index": 19, "time": 2**31}, False, id="one behind"),
    ],
)
def test_a_backup_is_known_to_be_verified_by_its_place_in_the_log(
    run, store, monkeypatch, reported, verified
):
    def take(_):
        store.write(MANUAL.key, b"data")
        store.report(orders=1, last_backup=replace(MANUAL, **reported))

    store.write(replace(MANUAL, label="scheduled").key, b"data")
    monkeypatch.setattr(time, "sleep", take)
    ran = run("backup", "--timeout=0.5s", code=0 if verified else 1)
    assert ("manual-1" in ran.out) == verified
