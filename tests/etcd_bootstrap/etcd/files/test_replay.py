"""A real etcd's log, applied to an earlier copy of its database."""

import stat
import time
from pathlib import Path

import psutil
import pytest

from etcd_bootstrap.errors import Damaged, EtcdError
from etcd_bootstrap.etcd.files import bolt, replay, snapshot, wal
from etcd_bootstrap.etcd.files.requests import changes_data
from etcd_bootstrap.etcd.users import Users
from tests.support.etcd import VERSIONS, Etcd, running
from tests.support.waiting import wait_for

LEASE = 7


def put_with_lease(client, key):
    client.call("KV/Put", {"key": key, "value": b"x", "lease": LEASE})


def state(member):
    client, users = member.client, Users(member.client)
    roles = {name: users.roles_of(name) for name in users.names()}
    return client.get_prefix(""), client.status().revision, roles, users.enforced()


@pytest.fixture(scope="module", params=VERSIONS)
def history(request, tmp_path_factory):
    """A member that has stopped, an early copy of its database, and its state at the end."""
    folder = tmp_path_factory.mktemp("history")
    with running(folder, request.param) as (member,):
        client, users = member.client, Users(member.client)
        client.put("early", b"1")
        client.put("doomed", b"1")
        early = folder / "early.db"
        early.write_bytes(b"".join(client.snapshot()))
        client.add("https://127.0.0.1:1", learner=True)
        client.compact(client.put("early", b"2"))
        client.delete("doomed")
        assert client.swap("made", b"1", 0) and not client.swap("made", b"2", 0)
        for name in ("root", "app"):
            users.add(name)
            users.add_role(name)
            users.give(name, name)
        users.enforce(True)
        for number in range(6):
            client.put(f"large/{number}", bytes([number]) * 1_000_000)
        with pytest.raises(EtcdError, match="permission denied"):
            member.client_as("app").put("denied", b"1")
        client.call("Lease/LeaseGrant", {"TTL": 600, "ID": LEASE})
        put_with_lease(client, b"leased")
        final = state(member)
    return member, early, final


def entries(member, database):
    tail = wal.Tail(member.data_dir / "member/wal", bolt.consistent_index(database))
    return tail.entries(tail.last)


def serve(member, database, folder):
    twin = Etcd(folder, "twin", member.config.version, member.pki, member.config.flags)
    url = twin.machine.peer_url
    options = {"token": "test", "bump": 0, "has_hash": False, "initial_cluster": f"twin={url}"}
    snapshot.restore(twin.tools, database, twin.data_dir, name="twin", peer_url=url, **options)
    twin.start()
    return twin


def replayers(folder):
    found = psutil.process_iter(["cmdline", "name"])
    ours = [p for p in found if f"--data-dir={folder}" in " ".join(p.info["cmdline"] or ())]
    return [process for process in ours if process.info["name"] == "etcd"]


def test_keys_revisions_leases_and_auth_come_through_whole(history, tmp_path):
    member, early, final = history
    before, result = early.read_bytes(), tmp_path / "result.db"
    replay.replay(member.tools, early, entries(member, early), result)
    assert (early.read_bytes(), list(tmp_path.iterdir())) == (before, [result])
    assert snapshot.revision(member.tools, result) == final[1]
    twin = serve(member, result, tmp_path)
    try:
        twin.wait()
        assert state(twin) == final
        assert twin.client.is_compacted(2) and len(twin.client.members()) == 1
        twin.client.call("Lease/LeaseRevoke", {"ID": LEASE})
        assert twin.client.get("leased") is None
    finally:
        twin.stop()


def test_a_member_that_stopped_well_has_no_tail(history):
    member = history[0]
    assert not any(map(changes_data, entries(member, member.data_dir / "member/snap/db")))


def test_a_replayer_is_private_and_leaves_nothing_when_it_fails(history, tmp_path):
    member, early, _ = history

    def interrupted():
        yield from entries(member, early)  # By now one batch is applied.
        (process,) = replayers(tmp_path)
        assert not process.net_connections("inet")
        assert stat.S_IMODE(Path(process.cwd()).stat().st_mode) == 0o700
        raise Damaged("cut short")

    with pytest.raises(Damaged, match="cut short"):
        replay.replay(member.tools, early, interrupted(), tmp_path / "result.db")
    assert not list(tmp_path.iterdir()) and not replayers(tmp_path)


def test_a_replayer_that_dies_is_an_error(history, tmp_path):
    member, early, _ = history

    def fatal():
        wait_for(lambda: replayers(tmp_path))[0].kill()
        yield from entries(member, early)

    with pytest.raises(EtcdError, match="etcd exited in the replay"):
        replay.replay(member.tools, early, fatal(), tmp_path / "result.db")
    assert not list(tmp_path.iterdir())


@pytest.mark.long
def test_no_lease_expires_however_long_a_replay_takes(tmp_path):
    early, result = tmp_path / "early.db", tmp_path / "result.db"
    with running(tmp_path) as (member,):
        member.client.call("Lease/LeaseGrant", {"TTL": 5, "ID": LEASE})
        put_with_lease(member.client, b"leased")
        early.write_bytes(b"".join(member.client.snapshot()))
        revision = member.client.put("later", b"1")
        member.kill()

    def slow():
        time.sleep(10)
        yield from entries(member, early)

    replay.replay(member.tools, early, slow(), result)
    assert snapshot.revision(member.tools, result) == revision
