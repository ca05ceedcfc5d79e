"""What tests do to a `Cluster`, and ask of it."""

from etcd_bootstrap.archive.chunks import list_chunks
from etcd_bootstrap.archive.taking import list_backups
from etcd_bootstrap.formats import chains
from etcd_bootstrap.formats.backup import tag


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
        ranges = chains.ranges(list_backups(cluster.store), chunks_of(cluster))
        return ranges and ranges[-1].revision >= revision

    cluster.until(covered)


def chunks_of(cluster):
    return list_chunks(cluster.store, tag(cluster.record.lineage))


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
