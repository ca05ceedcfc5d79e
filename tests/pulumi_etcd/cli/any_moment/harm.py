"""What a store can do to one of its objects. Each gives the first revision that it puts at risk."""

from etcd_bootstrap.archive import chunks
from etcd_bootstrap.archive.objects import Archive
from tests.support.accidents import alter_log, flip_a_bit


def nothing(*_):
    return None


def lose_chunk(store, catalog, rng, _):
    chunk = rng.choice(catalog.chunks)
    store.delete(chunk.key)
    return _revision_before(catalog, chunk.first)


def flip_in_chunk(store, catalog, rng, _):
    chunk = rng.choice(catalog.chunks)
    flip_a_bit(store.path / chunk.key)
    return _revision_before(catalog, chunk.first)


def alter_value(store, catalog, rng, truth):
    """With a right checksum."""
    value = rng.choice(truth.kept)
    if not _is_checked(store, catalog, value):
        return None
    altered = alter_log(store, catalog.lineage, value, value.upper())
    return _checked_before(catalog, altered[0].first)


def drop_write(store, catalog, rng, truth):
    """With a right checksum."""
    value, first = rng.choice(truth.kept), None
    for chunk in catalog.chunks if _is_checked(store, catalog, value) else ():
        blocks = []
        for block in chunks.read(Archive(store), chunk):
            notes, requests = chunks.unpack(chunk, block)
            rest = [request for request in requests if value not in request[1]]
            first = first or (chunk.first if rest != requests else None)
            blocks.append(block._replace(packed=chunks.pack(rest, notes)))
        store.upload(chunk.key, (block.encoded() for block in blocks))
    return first and _checked_before(catalog, first)


def lose_snapshot(store, catalog, *_):
    store.delete(catalog.backups[-1].key)
    return catalog.backups[-1].revision


def flip_in_snapshot(store, catalog, *_):
    flip_a_bit(store.path / catalog.backups[-1].key)
    return catalog.backups[-1].revision


KINDS = nothing, nothing, lose_chunk, flip_in_chunk, alter_value, drop_write
OF_SNAPSHOTS = lose_snapshot, flip_in_snapshot
"""An earlier snapshot and the log make up for these."""


def _is_checked(store, catalog, value):
    """Whether a checkpoint follows that write with no gap between. Nothing else could tell."""
    written, reached = None, 0
    for chunk in catalog.chunks:
        if written and chunk.first > reached + 1:
            break
        blocks = (chunks.unpack(chunk, block)[1] for block in chunks.read(Archive(store), chunk))
        entries = (entry for requests in blocks for entry, data in requests if value in data)
        written, reached = written or next(entries, None), max(reached, chunk.last)
    return bool(written) and any(written <= one.index <= reached for one in catalog.checkpoints)


def _revision_before(catalog, entry):
    return max((chunk.revision for chunk in catalog.chunks if chunk.last < entry), default=0)


def _checked_before(catalog, entry):
    return max((one.revision for one in catalog.checkpoints if one.index < entry), default=0)
