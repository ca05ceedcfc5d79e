"""Members whose data differs, with real agents and real etcd."""

import contextlib
import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from etcd_bootstrap.agent.instructions import Contexts
from etcd_bootstrap.agent.serve.peers import Peer
from etcd_bootstrap.archive.listing import list_backups
from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.etcd.tls import TlsFiles
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.agreement import Sample
from etcd_bootstrap.formats.orders import ReplaceOrder
from etcd_bootstrap.formats.settings import BackupPolicy, EtcdConfig
from etcd_bootstrap.formats.store_keys import DISAGREEMENTS
from tests.support.accidents import put
from tests.support.cluster import Cluster
from tests.support.pki import PEER_NAME
from tests.support.tampering import drop_writes, flip_bit, flip_bit_in_use, shut_down, write
from tools.etcd import etcd

VALUE = b"a value that is found only here: 0"
KEYS = [f"key/{number:02}" for number in range(45)]


def held(node):
    with node.client() as client:
        return {found.key.decode(): found.value for found in client.get_prefix("key/")}


def rejoins(cluster, node, member_id):
    cluster.until(lambda: node.status.member_id not in (0, member_id))
    cluster.settle()
    assert list(node.disk.glob("set-aside/*/member/snap/db"))
    cluster.until(lambda: not any(other.status.disagreeing for other in cluster.nodes))


def asks(cluster, words):
    cluster.until(lambda: cluster.progress().failed)
    assert words in cluster.progress().reason
    assert "pulumi-etcd replace" in cluster.progress().reason


def test_a_follower_that_lacks_writes_rejoins_and_a_second_case_is_left_to_a_person(tmp_path):
    with Cluster(tmp_path) as cluster:
        first, second = cluster.form().followers
        write(cluster, KEYS[:25], VALUE)
        member = first.status.member_id
        drop_writes(cluster, first, KEYS[25:])
        rejoins(cluster, first, member)
        assert [list(held(node)) for node in cluster.nodes] == [KEYS] * 3

        # Only the store remembers the first case now.
        for node in cluster.nodes:
            node.kill_agent()
        members = cluster.record.members
        flip_bit_in_use(second, VALUE)
        for node in cluster.nodes:
            node.start()
        asks(cluster, f"so did the data of {first.name} within a day")
        assert cluster.record.members == members
        assert cluster.leader.status.disagreeing == (second.name,)


def test_a_follower_with_a_flipped_bit_that_etcd_will_not_start_rejoins(tmp_path):
    with Cluster(tmp_path, flags={"snapshot-count": "10"}) as cluster:
        node = cluster.form().followers[0]
        write(cluster, KEYS[:1], VALUE)
        write(cluster, KEYS[1:])
        member = node.status.member_id
        with shut_down(node) as database:
            flip_bit(database, VALUE)
        rejoins(cluster, node, member)
        assert "inconsistency with peers" in node.log
        assert held(node) == held(cluster.leader) and held(node)[KEYS[0]] == VALUE
        assert node.name.encode() in cluster.store.read(DISAGREEMENTS).data


@pytest.mark.long
def test_a_leader_with_wrong_data_makes_no_backup_and_hands_over_before_it_goes(tmp_path):
    with Cluster(tmp_path) as cluster, cluster.form().writer() as writer:
        write(cluster, KEYS[:1], VALUE)
        cluster.back_up()
        node = cluster.leader
        member = node.status.member_id
        flip_bit_in_use(node, VALUE)
        backup = cluster.back_up()
        assert VALUE in b"".join(cluster.archive.read(backup.key))
        rejoins(cluster, node, member)
        # Before 3.7 its own agent may see it first, and stops etcd, which hands over by itself.
        may_stop = versions.can_diverge(cluster.record.config.version)
        stopped = may_stop and "stopping: my data differs" in node.log
        assert stopped or "handing the leadership" in node.log
        assert held(node) == {KEYS[0]: VALUE}
        writer.assert_nothing_lost()


@pytest.mark.long
def test_with_no_majority_nothing_is_touched_or_backed_up_until_a_person_chooses(tmp_path):
    with Cluster(tmp_path, size=2) as cluster:
        (node,) = cluster.form().followers
        write(cluster, KEYS[:1], VALUE)
        cluster.back_up()
        members, backups, member = cluster.record.members, list_backups(cluster.store), node.status
        with shut_down(node) as database:
            flip_bit(database, VALUE)
        asks(cluster, "no majority agrees")
        cluster.order(backup=99)
        cluster.until(lambda: "contradict" in cluster.leader.status.backup_error)
        assert (cluster.record.members, list_backups(cluster.store)) == (members, backups)
        cluster.order(replace=ReplaceOrder(node.name, member.member_id))
        rejoins(cluster, node, member.member_id)
        cluster.until(lambda: len(list_backups(cluster.store)) > len(backups))


@pytest.mark.long
def test_a_sound_member_that_restarts_beside_a_wrong_one_is_not_the_one_to_go(tmp_path):
    with Cluster(tmp_path, flags={"snapshot-count": "10"}) as cluster:
        sound, wrong = cluster.form().followers
        write(cluster, KEYS[:1], VALUE)
        write(cluster, KEYS[1:])
        kept, member = sound.status.member_id, wrong.status.member_id
        with shut_down(sound):
            flip_bit_in_use(wrong, VALUE)
        rejoins(cluster, wrong, member)
        assert "inconsistency with peers" in sound.log and sound.status.member_id == kept


@pytest.mark.long
def test_with_no_store_and_under_a_writer_one_case_is_mended_and_remembered(tmp_path):
    with Cluster(tmp_path, store=False) as cluster, cluster.form().writer() as writer:
        first, second = cluster.followers
        write(cluster, KEYS[:25], VALUE)
        member = first.status.member_id
        drop_writes(cluster, first, KEYS[25:])
        rejoins(cluster, first, member)
        writer.assert_nothing_lost()
        for node in cluster.nodes:
            node.kill_agent()
        flip_bit_in_use(second, VALUE)
        for node in cluster.nodes:
            node.start()
        asks(cluster, "within a day")


@pytest.mark.long
def test_etcds_corrupt_alarm_brings_a_comparison_and_ends_with_the_wrong_member(tmp_path):
    with Cluster(tmp_path) as cluster:
        node = cluster.form().followers[0]
        write(cluster, KEYS[:1], VALUE)
        cluster.back_up()
        member = node.status.member_id
        flip_bit_in_use(node, VALUE)
        with cluster.leader.client() as client:
            client.call("Maintenance/Alarm", {"action": 1, "memberID": member, "alarm": 2})
        rejoins(cluster, node, member)
        write(cluster, KEYS[1:2])


@pytest.mark.long
def test_a_backup_is_taken_when_no_peer_can_be_compared_with(tmp_path):
    with Cluster(tmp_path) as cluster:
        for node in cluster.form().followers:
            node.kill_agent()
        cluster.back_up()


@contextlib.contextmanager
def busy(cluster):
    """Every member gets writes and deletes as fast as it takes them, and is compacted hard."""
    done = threading.Event()

    def work(node):
        with node.client() as client:
            for count in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
                try:
                    revision = client.put(f"busy/{count % 50}", os.urandom(2000), 2)
                    if count % 3 == 0:
                        client.delete(f"busy/{count % 7}", 2)
                    if count % 11 == 0:
                        client.call("Lease/LeaseGrant", {"TTL": 2}, 2)
                    if count % 150 == 0:
                        client.call("KV/Compact", {"revision": revision}, 2)
                    if count % 700 == 0:
                        client.defragment(20)
                except EtcdError:
                    done.wait(0.1)

    threads = [threading.Thread(target=work, args=[node]) for node in cluster.nodes * 2]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()


@pytest.mark.long
@pytest.mark.own_versions
@pytest.mark.timeout(1500)  # Its six writers leave the roll little of a busy computer.
def test_heavy_writes_compactions_defragmenting_and_upgrades_raise_no_alarm(tmp_path):
    with Cluster(tmp_path, version="3.5", backups=BackupPolicy(interval=2)) as cluster:
        members = cluster.form().record.members
        with busy(cluster):
            for series in ("3.5", "3.6", "3.7"):
                cluster.publish(etcd=EtcdConfig(etcd(series).name))
                cluster.settle(timeout=600)
                for _ in range(5):
                    cluster.back_up()
        # Even a single comparison that went wrong would have put off a backup.
        assert "contradict" not in cluster.log and "differ" not in cluster.log
        assert cluster.record.members == members and cluster.store.read(DISAGREEMENTS) is None

        # The same cluster does raise one for a cause.
        node = cluster.followers[0]
        write(cluster, KEYS[:1], VALUE)
        member = node.status.member_id
        flip_bit_in_use(node, VALUE)
        rejoins(cluster, node, member)


def test_no_two_members_hash_at_once_whoever_asks(tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.options["hash_seconds"] = "0.3"
        cluster.form()
        revision, context = put(cluster, "key"), cluster.pki.context("root")

        def ask(node):
            contexts = Contexts(
                context,
                TlsFiles(node.home / "tls").peer_context(server_side=False),
                context,
                PEER_NAME,
                0,
            )
            answer = Peer(node.machine).get(contexts, f"/v1/sample/{revision}", 60)
            return documents.load(Sample, answer).hash

        with ThreadPoolExecutor(6) as pool:
            hashes = set(pool.map(ask, cluster.nodes * 2))
        assert len(hashes) == 1 and None not in hashes
        lines = (tmp_path / "hashes").read_text().split()
        assert len(lines) >= 12 and set(lines[::2]) == {"begins"}
