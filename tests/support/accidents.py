"""What tests do to a `Cluster`, and ask of it."""

import gzip
import hashlib
import shutil
import zlib

from etcd_bootstrap.archive import chunks, listing
from etcd_bootstrap.archive.chunks import list_chunks
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.formats.backup import tag
from etcd_bootstrap.formats.history import History
from etcd_bootstrap.formats.orders import RestoreOrder
from etcd_bootstrap.formats.store_keys import HISTORY
from etcd_bootstrap.stores import history
from tests.support.waiting import wait_for


def put(cluster, key):
    """Returns once every member has applied it."""
    with cluster.leader.client() as client:
        revision = client.put(key, b"x")
    for node in cluster.nodes:
        with node.client() as client:
            assert client.get(key)
    return revision


def has(cluster, key):
    with cluster.leader.client() as client:
        return client.get(key) is not None


def lose_disks(nodes):
    for node in nodes:
        node.power_off()
    for node in nodes:
        node.wipe()
        node.start()


def shipped(cluster, revision=None):
    """Until the store's log, from a backup on, holds that revision or the present one."""
    if revision is None:
        with cluster.leader.client() as client:
            revision = client.status().revision

    def covered():
        ranges = catalog_of(cluster).ranges
        return ranges and ranges[-1].end.revision >= revision

    cluster.until(covered)


def catalog_of(cluster, store=None):
    return listing.read(store or cluster.store, cluster.record)


def checkpointed(cluster, revision):
    """Until the store has the log to that revision, and the hash there."""
    shipped(cluster, revision)
    cluster.until(lambda: any(c.revision >= revision for c in catalog_of(cluster).checkpoints))


def alter_log(store, lineage, old, new):
    """Change bytes of the shipped requests, and give their blocks a right checksum."""
    altered = []
    for chunk in list_chunks(store, lineage):
        blocks = [(b, zlib.decompress(b.packed)) for b in chunks.read(Archive(store), chunk)]
        if any(old in data for _, data in blocks):
            wrong = [b._replace(packed=zlib.compress(data.replace(old, new))) for b, data in blocks]
            store.upload(chunk.key, (block.encoded() for block in wrong))
            altered.append(chunk)
    assert altered
    return altered


def chunks_of(cluster):
    return list_chunks(cluster.store, tag(cluster.record.lineage))


def copy_store(source, target, *ignored):
    """Copy a store's folder that agents are using. If a merge takes a chunk away, copy again."""

    def copied():
        ignore = shutil.ignore_patterns(".*", *ignored)
        try:
            return shutil.copytree(source, target, ignore=ignore, dirs_exist_ok=True)
        except shutil.Error:
            return None

    wait_for(copied, explain=lambda: f"{source} cannot be copied")


def flip_a_bit(path):
    """The first from the middle on that does harm: in a gzip, some change nothing of its data."""
    data = path.read_bytes()
    places = range(len(data) // 2, len(data))
    flips = (data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in places)
    path.write_bytes(next(flipped for flipped in flips if not _is_sound_gzip(flipped)))


def _is_sound_gzip(data):
    try:
        gzip.decompress(data)
    except (OSError, EOFError, zlib.error):
        return False
    return True


def restore_from_nothing(cluster):
    """Ordered, since etcd 3.4 is not restored unaided."""
    generation = cluster.record.generation
    lose_disks(cluster.nodes)
    cluster.order(restore=RestoreOrder(generation))
    cluster.settle(generation + 1)


def history_of(cluster):
    return [event.text for event in history.parsed(History, cluster.store.read(HISTORY)).events]


def told(cluster, words):
    """The first event of the history that has these words, once there is one."""
    return cluster.until(lambda: [text for text in history_of(cluster) if words in text])[0]


def reseal(data):
    """A snapshot with the right SHA-256 for whatever has been done to it."""
    return data[:-32] + hashlib.sha256(data[:-32]).digest()
