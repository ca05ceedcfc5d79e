"""A slow listing of the log holds up nothing else, and is never taken for an empty log."""

import threading
from dataclasses import replace

from etcd_bootstrap.agent.observe.shipped_log import ShippedLog
from etcd_bootstrap.formats.backup import tag
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.record import Ending
from etcd_bootstrap.stores.directory import DirectoryStore
from tests.support import views
from tests.support.waiting import wait_for


def test_the_log_is_unknown_until_a_slow_listing_has_ended(tmp_path, monkeypatch):
    record = replace(views.whole(1).record, ending=Ending("every disk is lost"))
    store, answers = DirectoryStore(tmp_path), threading.Event()
    chunk = Chunk(1, 2, 3, 1, 3, 100.0, tag(record.lineage))
    store.write(chunk.key, b"")
    entries = store.entries
    monkeypatch.setattr(store, "entries", lambda *a, **k: answers.wait() and entries(*a, **k))
    log = ShippedLog(store, 60.0, lambda: None)
    try:
        assert log.listed(record, ()) is None
    finally:
        answers.set()
    assert wait_for(lambda: log.listed(record, ())) == (chunk,)
