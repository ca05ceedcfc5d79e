"""Refusals, failures and odd states, on a store that the test fills in the agents' place."""

import dataclasses
import hashlib
import json
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.orders import NEWEST, Orders, RestoreOrder
from etcd_bootstrap.formats.record import Ending, Record, RecordedMember
from etcd_bootstrap.formats.settings import EtcdConfig, Settings
from etcd_bootstrap.formats.status import Restored, Status
from etcd_bootstrap.formats.store_keys import ORDERS, RECORD, SETTINGS, STATUSES
from etcd_bootstrap.stores.directory import DirectoryStore
from pulumi_etcd.cli import ordering, restore
from pulumi_etcd.cli.main import parser
from pulumi_etcd.cli.target import at_store
from tools.folder import ROOT

NAMES = ("main-0", "main-1", "main-2")
CONFIG = EtcdConfig("3.5.30")
MEMBERS = tuple(
    RecordedMember(Machine(name, ""), name, number) for number, name in enumerate(NAMES, 1)
)
SNAPSHOT = b"data" + hashlib.sha256(b"data").digest()


class World(DirectoryStore):
    def put(self, key, document):
        self.write(key, documents.dump(document))

    def record(self, **changes):
        record = Record("lineage", CONFIG, generation=4, members=MEMBERS)
        self.put(RECORD, dataclasses.replace(record, **changes))

    def report(self, *names, age=0, **changes):
        for name in names or NAMES:
            status = Status(name, time.time() - age, "serving", "all is well", generation=4)
            fields = {"serving": True, "voters": NAMES, **changes}
            self.put(f"{STATUSES}{name}.json", dataclasses.replace(status, **fields))

    def backup(self, label, data=SNAPSHOT, version="3.5.30"):
        backup = Backup(4, len(self.entries("backups/")), int(time.time()), version, label)
        self.write(backup.key, data)
        return backup

    @property
    def orders(self):
        stored = self.read(ORDERS)
        return stored and documents.load(Orders, stored.data)


@pytest.fixture
def world(tmp_path):
    (tmp_path / "store").mkdir()
    world = World(tmp_path / "store")
    world.put(SETTINGS, Settings("main", 3, CONFIG))
    world.record()
    world.report()
    return world


@pytest.fixture
def run(cli, world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ordering, "SETTLE", 0)
    monkeypatch.setattr(restore, "_try_out", lambda *_: None)  # These snapshots hold no database.
    return lambda *arguments, **options: cli(*arguments, "--store", world.path.as_uri(), **options)


def test_status_does_not_believe_a_silent_member_and_forgets_one_that_left(run, world):
    world.report("main-1", age=3600, leader=True)
    world.report("main-4", age=86400)
    world.delete(f"{STATUSES}main-2.json")
    world.report("main-0", alarms=("NOSPACE",), certificates_expire=time.time() + 86400)
    shown = run("status").out
    assert "1 of 3 members serve" in shown and "silent for 60 min" in shown
    assert "NOSPACE" in shown and "a certificate or a CA expires" in shown
    (cluster,) = json.loads(run("status", "--json").out)["clusters"]
    assert cluster["leader"] is None
    assert [member["state"] for member in cluster["members"]] == ["serving", "silent", "silent"]


def test_status_does_not_count_a_machine_that_was_terminated_a_moment_ago(run, world):
    world.report("gone", age=10, voters=("gone", *NAMES[1:]), alarms=("NOSPACE",))
    shown = run("status").out
    assert "3 of 3 members serve" in shown and "gone" not in shown and "NOSPACE" not in shown


@pytest.mark.parametrize("serving", [True, False])
def test_a_pause_waits_for_every_voter_and_for_no_machine_that_has_left(
    run, world, monkeypatch, serving
):
    world.report("gone", age=10, serving=serving, voters=("gone", *NAMES[1:]) * serving)
    late = list(NAMES)

    def one_more_obeys(_):
        world.report(late.pop(), orders=1, paused=True)

    monkeypatch.setattr(ordering.time, "sleep", one_more_obeys)
    assert "is paused" in run("pause").out
    assert not late


def test_without_a_quorum_a_pause_waits_for_every_agent(run, world):
    world.report(serving=False, voters=())
    assert "The order stands" in run("pause", "--timeout=0.2s", code=1).err


@pytest.mark.parametrize(("typed", "words"), [("", "--yes"), ("y\n", "nothing was ordered")])
def test_a_restore_is_not_ordered_without_the_clusters_name(run, world, typed, words):
    world.backup("scheduled")
    assert words in run("restore", "latest", typed=typed, code=1).err
    assert world.orders is None


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("manual-1", "is damaged"),
        ("manual-10", "cannot run on a backup that 3.6.5 took"),
        ("manual", "2 backups have"),
        ("yesterday", "no backup has"),
        ("", "no backup has"),
    ],
)
def test_a_backup_that_will_not_do_is_refused_before_anything_stops(run, world, name, words):
    world.backup("manual-1", SNAPSHOT[:-1])
    world.backup("manual-10", version="3.6.5")
    assert words in run("restore", name, "--yes", code=1).err
    assert world.orders is None


def test_the_newest_data_is_restored_only_without_a_quorum(run, world):
    assert "has a quorum" in run("restore", "--yes", code=1).err
    world.report("main-2", serving=False)
    world.put(ORDERS, Orders(7, paused=True))
    ran = run("restore", "--force", "--no-wait", typed="main\n")
    assert "two clusters" in ran.err and "ends the pause" in ran.err
    assert world.orders == Orders(8, restore=RestoreOrder(4, NEWEST, force=True))


def test_a_backup_that_the_agents_found_damaged_is_neither_the_latest_nor_promised(
    run, world, tmp_path
):
    sound, damaged = world.backup("scheduled"), world.backup("manual-1", SNAPSHOT[:-1])
    world.report(serving=False, damaged_backups=(damaged.key,))
    assert sound.key.endswith(run("download", "-o", str(tmp_path)).out.strip().rpartition("/")[2])
    said = run("restore", "--yes", "--no-wait").err
    assert f"as far as revision {sound.revision}," in said and f"{damaged.key} is damaged" in said


def test_with_the_record_lost_the_order_names_the_agents_generation(run, world):
    world.delete(RECORD)
    run("restore", "--empty", "--yes", "--no-wait")
    assert world.orders.restore.generation == 4


def test_an_empty_restore_is_refused_while_an_earlier_agent_would_lower_the_revision(run, world):
    key = f"{STATUSES}main-1.json"
    fields = json.loads(world.read(key).data)
    del fields["format_level"]
    world.write(key, json.dumps(fields).encode())
    assert "revisions go back, as main-1" in run("restore", "--empty", "--yes", code=1).err
    assert world.orders is None
    run("restore", "--empty", "--force", "--yes", "--no-wait")
    assert world.orders.restore.force


def test_a_restore_can_be_withdrawn_until_it_begins(run, world):
    run("restore", "--empty", "--yes", "--no-wait")
    assert "is ordered" in run("status").out
    run("restore", "--cancel")
    assert world.orders.restore is None
    run("restore", "--empty", "--yes", "--no-wait")
    world.record(ending=Ending("ordered"))
    assert "has begun" in run("restore", "--cancel", code=1).err


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ({"failure": "it is missing"}, "main-0: it is missing. The order stands"),
        ({"generation": 5, "restored": Restored(2, "member main-1", 1)}, "came back by itself"),
    ],
)
def test_a_restore_that_does_not_happen_as_ordered_fails(run, world, monkeypatch, answer, words):
    world.backup("scheduled")
    monkeypatch.setattr(ordering.time, "sleep", lambda _: world.report(orders=1, **answer))
    assert words in run("restore", "latest", "--yes", code=1).err


def test_a_backup_counts_only_once_an_agent_has_verified_it(run, world):
    backup = world.backup("manual-1")
    assert "The order stands" in run("backup", "--timeout=0.2s", code=1).err
    world.delete(ORDERS)
    world.report(last_backup=backup)
    assert run("backup").out.strip() in backup.key


def test_the_only_member_is_not_replaced(run, world):
    world.record(members=MEMBERS[:1])
    assert "raise size" in run("replace", "main-0", code=1).err


def test_a_download_is_whole_and_private_or_absent(run, world, tmp_path):
    world.backup("manual-1")
    world.backup("manual-2", SNAPSHOT[1:])
    assert "is damaged" in run("download", code=1).err
    assert os.listdir(tmp_path) == ["store"]
    run("download", "manual-1", "-o", "saved.db")
    assert (tmp_path / "saved.db").read_bytes() == SNAPSHOT
    assert (tmp_path / "saved.db").stat().st_mode & 0o777 == 0o600
    assert "exists" in run("download", "manual-1", "-o", "saved.db", code=1).err


def test_orders_given_at_once_all_count(world):
    def count(orders):
        return dataclasses.replace(orders, backup=orders.backup + 1)

    target = at_store(world.path.as_uri())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: ordering.give(target, "it", count), range(12)))
    assert world.orders == Orders(12, backup=12)


def test_serials_keep_rising_when_the_store_has_lost_the_orders(run, world):
    world.report(orders=30)
    run("pause", "--no-wait")
    assert world.orders == Orders(31, paused=True)


def test_a_wrong_store_is_named(cli, tmp_path):
    assert "not a cluster's store" in cli("status", "--store", tmp_path.as_uri(), code=1).err
    assert "URL" in cli("status", "--store", tmp_path, code=1).err


@pytest.mark.parametrize("page", ["operations", "clients"])
def test_every_command_in_the_docs_is_one_that_it_takes(page):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    commands = re.findall(r"pulumi-etcd ([a-z][\w -]*)", text)
    assert commands
    for command in commands:
        parser().parse_args(command.split())
