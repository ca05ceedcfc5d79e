"""A shipped log with no etcd behind it. Entry N is the text of N, and makes revision N."""

from etcd_bootstrap.archive import chunks
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.chunk import Chunk

LINEAGE = "0123abcd"


def ship(store, first, last, time, generation=1):
    packed = chunks.pack((n, b"%d" % n) for n in range(first, last + 1))
    chunks.put(store, LINEAGE, generation, [chunks.Block(first, last, 1, last, time, packed)])
    return chunk(first, last, time, generation)


def chunk(first, last, time=0.0, generation=1):
    return Chunk(generation, first, last, 1, last, time, LINEAGE)


def base(index, time, generation=1, label="scheduled"):
    return Backup(generation, index, int(time), "3.6.14", label, 0, LINEAGE, index)


def listed(store):
    return chunks.list_chunks(store, LINEAGE)


def read(store, after=0):
    """The entries that a replay would apply, and why it ends early."""
    reader, found = chunks.Reader(store, LINEAGE, 1, after), [after]
    for block in reader:
        for index, data in block.requests():
            assert data == b"%d" % index
            found += [index] * (index > found[-1])
    return found[1:], reader.obstacle
