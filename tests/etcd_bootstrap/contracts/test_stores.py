"""What every store promises.

A `World` has `open()`, which gives a new client of one store that starts empty, and `vanish()`,
which takes away the bucket or folder. A store behind a service also has:

- `page(size)`: listings come in pages of this size from now on.
- `throttle(count)`: the next calls are throttled.
- `expire_credentials()`: those issued so far stop working.
- `break_down()`: every call fails from now on.
- `blank()`: every call gets status 200 and no body or headers from now on.
- `lose_reply()`: the next call takes effect, and its reply is lost.
- `cut_reply()`: the next reply stops halfway.
"""

import hashlib
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from etcd_bootstrap.errors import Conflict, PlatformError
from etcd_bootstrap.stores.base import Entry
from tests.etcd_bootstrap.contracts.needs import needs

MIB = 1 << 20


@pytest.fixture
def store(world):
    """It has credentials already, so a fault hits the store's own calls."""
    store = world.open()
    assert store.read("record.json") is None
    return store


def test_what_one_client_writes_another_reads(world, store):
    for data in (b"first", b"", bytes(range(256))):
        store.write("status/etcd-1.json", data)
        assert world.open().read("status/etcd-1.json").data == data


def test_keys_keep_their_punctuation(store):
    key = "backups/a b+c%20d&e=f?g#h~é.db"
    store.write(key, b"data")
    assert store.entries("backups/") == [Entry(key, 4)]
    assert store.read(key).data == b"".join(store.download(key)) == b"data"


def test_similar_keys_and_prefixes_stay_apart(store):
    for key in ("status/etcd-10.json", "status/etcd-1.json", "status-old/etcd-1.json", "statuses"):
        store.write(key, key.encode())
    assert store.read("status/etcd-1") is None
    assert store.entries("status/") == [
        Entry("status/etcd-1.json", 18),
        Entry("status/etcd-10.json", 19),
    ]
    assert [entry.key for entry in store.entries("status/etcd-10")] == ["status/etcd-10.json"]
    assert len(store.entries("")) == 4
    assert store.entries("backups/") == []


def test_a_listing_starts_after_any_text_and_stops_at_a_count(store):
    keys = [f"members/log/{name}" for name in ("a/1", "a/2", "b", "c/1")]
    for key in (*keys, "members/other"):
        store.write(key, b"")

    def listed(after, most=None):
        return [entry.key for entry in store.entries("members/log/", after, most)]

    assert listed(keys[0]) == listed(f"{keys[0]}~") == keys[1:]
    assert (listed("", 3), listed(keys[1], 1), listed(keys[3])) == (keys[:3], [keys[2]], [])
    assert all(abs(entry.modified - time.time()) < 60 for entry in store.entries("members/"))


def test_deleting_can_be_repeated(store):
    store.write("orders.json", b"{}")
    store.delete("orders.json")
    store.delete("orders.json")
    assert store.read("orders.json") is None
    assert store.entries("") == []


def test_a_swap_needs_the_current_version(store):
    store.swap("record.json", b"one", None)
    first = store.read("record.json").version
    with pytest.raises(Conflict):
        store.swap("record.json", b"again", None)
    store.swap("record.json", b"two", first)
    with pytest.raises(Conflict):
        store.swap("record.json", b"stale", first)
    assert store.read("record.json").data == b"two"


def test_a_swap_does_not_bring_back_a_deleted_key(store):
    store.write("record.json", b"one")
    version = store.read("record.json").version
    store.delete("record.json")
    with pytest.raises(Conflict):
        store.swap("record.json", b"two", version)
    assert store.read("record.json") is None


def test_of_two_racing_writers_exactly_one_wins(world, store):
    writers, start = [world.open(), world.open()], threading.Barrier(2)

    def race(number, round, version):
        data = f"{round}:{number}".encode()
        start.wait()
        try:
            writers[number].swap("record.json", data, version)
        except Conflict:
            return None
        return data

    version = None
    with ThreadPoolExecutor(2) as pool:
        for round in range(10):
            won = list(filter(None, pool.map(race, (0, 1), [round] * 2, [version] * 2)))
            stored = store.read("record.json")
            assert won == [stored.data]
            version = stored.version


@pytest.mark.parametrize("size", [0, 8 * MIB, 9 * MIB + 1])
def test_an_upload_comes_back_whole(store, size):
    data = random.Random(size).randbytes(size)
    store.upload("backups/one.db", (data[at : at + 700_001] for at in range(0, size, 700_001)))
    digest = hashlib.sha256()
    for chunk in store.download("backups/one.db"):
        assert len(chunk) <= MIB
        digest.update(chunk)
    assert digest.digest() == hashlib.sha256(data).digest()
    assert store.entries("backups/") == [Entry("backups/one.db", size)]


@pytest.mark.parametrize("mebibytes", [1, 9])
def test_an_upload_whose_source_fails_is_never_seen(world, store, mebibytes):
    def chunks():
        yield from [bytes(MIB)] * mebibytes
        assert world.open().entries("backups/") == []
        raise LookupError("the snapshot broke off")

    with pytest.raises(LookupError):
        store.upload("backups/one.db", chunks())
    assert store.entries("backups/") == []


def test_empty_objects_are_listed_and_read(store):
    store.upload("marks/uploaded", [])
    store.write("marks/written", b"")
    assert store.entries("marks/") == [Entry("marks/uploaded", 0), Entry("marks/written", 0)]
    for key in ("marks/uploaded", "marks/written"):
        assert store.read(key).data == b"".join(store.download(key)) == b""


def test_a_listing_shows_that_an_object_was_written_again(world, store):
    def version():
        (entry,) = world.open().entries("log/")
        return entry.version

    store.upload("log/one", [b"first"])
    first = version()
    store.read("log/one")
    assert version() == first
    store.upload("log/one", [b"other"])
    second = version()
    store.write("log/one", b"third")
    assert len({"", first, second, version()}) == 4


def test_a_store_tells_its_time_without_reading_the_callers(store, monkeypatch):
    right = time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: right() + 7200)
        assert store.now() == pytest.approx(right(), abs=2)


@needs("break_down")
def test_a_service_is_not_called_to_learn_its_time(world, store, monkeypatch):
    assert world.open().now() is None
    world.break_down()
    before, monotonic = store.now(), time.monotonic
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: monotonic() + 600)
        assert store.now() == pytest.approx(before + 600, abs=1)


def test_downloading_a_missing_key_is_an_error(store):
    with pytest.raises(PlatformError):
        list(store.download("backups/none.db"))


def assert_knows_nothing(store):
    for call in (
        lambda: store.read("record.json"),
        lambda: store.entries("backups/"),
        lambda: store.write("orders.json", b"{}"),
        lambda: store.swap("record.json", b"{}", None),
        lambda: store.upload("backups/one.db", [b"data"]),
    ):
        with pytest.raises(PlatformError) as caught:
            call()
        assert not isinstance(caught.value, Conflict)


def test_a_store_that_is_gone_is_not_an_empty_store(world, store):
    world.vanish()
    assert_knows_nothing(store)


@needs("break_down")
def test_a_store_that_fails_is_not_an_empty_store(world, store):
    world.break_down()
    assert_knows_nothing(store)


@needs("blank")
def test_an_empty_reply_is_no_answer(world, store):
    world.blank()
    assert_knows_nothing(store)


@needs("page")
def test_every_page_is_listed(world, store):
    keys = [f"backups/{number}.db" for number in range(7)]
    for key in keys:
        store.write(key, b"x")
    world.page(2)
    assert [entry.key for entry in store.entries("backups/")] == keys


@needs("throttle")
def test_throttling_is_waited_out(world, store):
    world.throttle(2)
    store.swap("record.json", b"one", None)
    world.throttle(2)
    assert store.read("record.json").data == b"one"
    world.throttle(2)
    assert b"".join(store.download("record.json")) == b"one"


@needs("expire_credentials")
def test_expired_credentials_are_renewed(world, store):
    world.expire_credentials()
    store.swap("record.json", b"one", None)
    world.expire_credentials()
    assert b"".join(store.download("record.json")) == b"one"


@needs("lose_reply")
def test_a_swap_whose_reply_is_lost_is_not_called_a_conflict(world, store):
    world.lose_reply()
    store.swap("record.json", b"one", None)
    assert store.read("record.json").data == b"one"


@needs("lose_reply")
def test_a_lost_reply_does_not_make_a_winner_of_the_loser(world, store):
    world.open().swap("record.json", b"same", None)
    world.lose_reply()
    with pytest.raises(PlatformError):
        store.swap("record.json", b"same", None)


@needs("cut_reply")
def test_half_a_reply_is_never_taken_for_the_whole(world, store):
    data = bytes(range(256)) * 1000
    store.write("backups/one.db", data)
    world.cut_reply()
    assert store.read("backups/one.db").data == data
    world.cut_reply()
    try:
        received = b"".join(store.download("backups/one.db"))
    except PlatformError:
        return  # It may raise, or resume.
    assert received == data
