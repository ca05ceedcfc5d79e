"""A shipped log with no etcd behind it. Entry N is the text of N, and makes revision N."""

from dataclasses import replace

from etcd_bootstrap.archive import chunks, feed
from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.archive.plans import Origin
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.encoding import PLAIN
from etcd_bootstrap.formats.point import Point

LINEAGE = "0123abcd"


def ship(store, first, last, time, generation=1, notes=None, encoding=PLAIN):
    """Here and in `read`, `store` may be an `Archive`, which has keys."""
    packed = chunks.pack(((n, b"%d" % n) for n in range(first, last + 1)), notes)
    block = chunks.Block(first, last, 1, last, time, packed)
    chunks.put(_opened(store), LINEAGE, generation, [block], encoding)
    made = chunk(first, last, time, generation)
    return replace(made, encoding=encoding, recent=encoding.compressed)


def _opened(store):
    return store if isinstance(store, Archive) else Archive(store)


def chunk(first, last, time=0.0, generation=1):
    return Chunk(generation, first, last, 1, last, time, LINEAGE)


def base(index, time, generation=1, label="scheduled"):
    return Backup(generation, index, int(time), "3.6.14", label, 0, LINEAGE, index)


def listed(store):
    return chunks.list_chunks(_opened(store).store, LINEAGE)


def catalog(backups=(), log=(), flaws=()):
    return Catalog.of(LINEAGE, None, list(backups), log).with_findings(flaws)


def read(store, after=0):
    """The entries that a replay would apply, and why it ends early."""
    found, flaws = [after], []
    while True:
        start = Origin(Point(1, found[-1], found[-1], 0), "3.6.14", "base", takes_log=True)
        plan = catalog(log=listed(store), flaws=flaws).plan_from(start)
        try:
            for item in feed.items(plan, _opened(store), found[-1]):
                if isinstance(item, feed.Write):
                    assert item.request == b"%d" % item.entry
                    found.append(item.entry)
            return found[1:], plan.lacking
        except chunks.DamagedChunk as error:
            flaws.append(error.flaw)
