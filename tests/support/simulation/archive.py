"""The store's snapshots, log and checkpoints.

An entry's content is the model's log after it, which `World.history` has.
"""

from dataclasses import replace

from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats.backup import REPLAYED, Backup, tag
from etcd_bootstrap.formats.flaw import Flaw
from tests.support.simulation.raft import Log

SOUND, DAMAGED, ALTERED = "sound", "damaged", "altered"
"""The states of a chunk. An altered one has a right checksum."""
RIGHT, WRONG = 1, 2
"""Every hash is one of these."""


def catalog(store, record):
    log = (*store.chunks, *store.checkpoints)
    return Catalog.of(tag(record.lineage), record, list(store.backups), log)


def damage_in(store):
    keys = [backup.key for backup, log in store.backups.items() if log is None]
    keys += [chunk.key for chunk, state in store.chunks.items() if state == DAMAGED]
    return tuple(sorted(Flaw(key, f"{key} is damaged") for key in keys))


def replay(world, plan):
    """The flaw that it meets, and the log that it leaves. Either may be None."""
    store, origin = world.store, plan.origin
    if not all(chunk in store.chunks for chunk in plan.chunks):
        raise AgentError("the store no longer has the log")
    stored = {backup.key: log for backup, log in store.backups.items()}
    if origin.key and origin.key not in stored:
        raise AgentError(f"{origin.key} cannot be read")
    if origin.key and stored[origin.key] is None:
        return Flaw(origin.key, f"{origin.key} is damaged"), None
    flaw, reached, right, altered = None, origin.point.index, origin.point.index, None
    for chunk in plan.chunks:
        if store.chunks[chunk] == DAMAGED:
            flaw = Flaw(chunk.key, f"{chunk.key} is damaged")
            break
        last = min(chunk.last, plan.end.index)
        # What is altered is a chunk's last entry.
        altered = altered or (store.chunks[chunk] == ALTERED and last == chunk.last and last)
        for one in (one for one in plan.checkpoints if reached < one.index <= last):
            if (WRONG if altered and altered <= one.index else RIGHT) != one.hash:
                key = next(chunk.key for chunk in plan.chunks if chunk.last > right)
                flaw = Flaw(key, f"the log replays wrongly from {key} on", right, one.index)
                return flaw, _at(world, plan, right)
            right = one.index
        reached = last
    return flaw, replace(_at(world, plan, reached), wrong=bool(altered))


def _at(world, plan, index):
    if not plan.origin.key and index <= 1:  # An empty start, which perhaps nobody lived to make.
        return Log("", (), revision=plan.origin.point.revision)
    return world.history[plan.end.generation, max(index, 1)]


def store_result(world, plan, log, attempt):
    """It is named for the time of its last entry, which is before the plan's end after a flaw."""
    times = (chunk.time for chunk in plan.chunks if chunk.last <= log.index)
    numbers = (
        plan.end.generation,
        log.revision,
        int(max([plan.origin.point.time, *times])) - attempt,
    )
    backup = Backup(*numbers, plan.origin.version, REPLAYED, 0, plan.lineage, log.index)
    # A replay applies only the entries that change data, so the cluster version stays the origin's.
    world.store.add(backup, replace(log, minor=versions.minor(plan.origin.version)), world.now)
