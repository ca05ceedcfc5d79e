from types import SimpleNamespace

from etcd_bootstrap.agent.jobs import former_members
from etcd_bootstrap.agent.serve import log_uploader
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.history import Logs
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.formats.store_keys import LOGS, STATUSES
from etcd_bootstrap.rules.duties import bookkeeping
from etcd_bootstrap.stores.directory import DirectoryStore
from etcd_bootstrap.stores.statuses import published
from tests.support import views


def keep(store, monkeypatch, said):
    monkeypatch.setattr(log_uploader, "_SOON", 0)
    reporter = SimpleNamespace(status=Status("m1", 0, "", ""), said=said)
    log_uploader.LogUploader(store, SimpleNamespace(recent=list), reporter)._keep()
    return [line.text for line in documents.load(Logs, store.read(f"{LOGS}m1.json").data).lines]


def test_a_successor_keeps_the_end_of_its_predecessors_log(tmp_path, monkeypatch):
    store = DirectoryStore(tmp_path)
    keep(store, monkeypatch, [(n, f"old {n}") for n in range(1000)])
    lines = keep(store, monkeypatch, [(1000, "new")])
    assert (len(lines), lines[-2:]) == (400, ["old 999", "new"])


def test_a_years_former_members_are_forgotten_but_for_the_latest(tmp_path):
    store, view = DirectoryStore(tmp_path), views.whole(1)
    in_record = [member.name for member in view.record.members]
    for number, name in enumerate([*in_record, *(f"i-{n:03}" for n in range(100))]):
        store.write(f"{STATUSES}{name}.json", documents.dump(Status(name, number, "", "")))
        store.write(f"{LOGS}{name}.json", b"")
    former_members.forget(store, bookkeeping.forget_former_members(view))
    assert published(store) == [*(f"i-{n:03}" for n in range(90, 100)), *in_record]
    assert len(store.entries(LOGS)) == 13
