"""One seed: random faults, then calm, in which the cluster must come back to full strength.

python -m tests.support.simulation.run 20000      seeds 0 to 19999
python -m tests.support.simulation.run 123 124    one seed, with its transcript
python -m tests.support.simulation.run ships 500  with the shipped log, the duties and wrong clocks

With `upgrades` as well, or in place of `ships`, etcd's minor version goes up and down meanwhile.
"""

from __future__ import annotations

import sys
from random import Random

from etcd_bootstrap.rules.model.jobs import Inspect, TakeSnapshot
from etcd_bootstrap.rules.upkeep.leadership import SLOW
from tests.support.simulation import archive, faults, minors, operating
from tests.support.simulation.cloud import DISCOVERY
from tests.support.simulation.host import BAD_FLAG
from tests.support.simulation.promises import Broken, NotPromised, require
from tests.support.simulation.webhook import MINUTE
from tests.support.simulation.world import World

ON_A_HOST = (
    *(faults.kill_etcd, faults.kill_agent, faults.stall, faults.power_off, faults.detach),
    *(faults.wipe, faults.wipe, faults.lose_log, faults.damage, faults.terminate, faults.destroy),
    *(faults.cut, faults.cut, faults.move, faults.order_replace, faults.hang_agent),
)
BY_NAME = (
    *(faults.load_slowly, faults.kill_twice, faults.fill_disk),
    *(faults.hang_etcd, faults.crash_slowly, faults.make_duds),
)
"""Only for runs that name them, as some take an operator if they meet any other."""
ON_THE_WORLD = (
    (faults.discovery, DISCOVERY),
    (faults.discovery, DISCOVERY),
    (faults.store, ("up", "down", "lossy", "near")),
    (faults.resize, (1, 3, 3, 5)),
    (faults.resize, (1, 3, 3, 5)),
    (faults.change, ("setting", "bad", "image", "agent")),
    (faults.change, ("setting", "bad", "image", "agent")),
    (faults.lose_record, ()),
    (faults.lose_copies, ()),
    (faults.back_up, ()),
    (faults.damage_backup, ()),
    (faults.order_restore, ()),
    (faults.order_oldest, ()),
    (faults.stray_backup, ()),
    (faults.forge_order, ()),
    (faults.max_loss, (4, 10)),
)
ON_THE_ARCHIVE = (
    *(faults.set_clock, faults.set_clock_back, faults.break_replays, faults.diverge),
    *(faults.wipe, faults.kill_agent, faults.power_off, faults.cut, faults.stall),
    *(faults.freeze_etcd, faults.slow_down, faults.fragment, faults.break_age),
    *(faults.spoil_one, faults.blame_another, faults.leave_one_wrong_survivor),
    faults.fragment_a_full_disk,
    (faults.order_empty, ()),
    (faults.change, ("agent", "broken")),
    (faults.max_loss, (4, 10)),
    (faults.encrypt, ()),
    (faults.purge_log, (400, 400, 19_000)),
    (faults.set_store_clock, (10**6, -(10**6))),
    (faults.store, ("up", "down", "near")),
    (faults.second_store, ("up", "down")),
    *((fault, ()) for fault in (faults.lose_chunk, faults.damage_chunk, faults.alter_chunk)),
    *((fault, ()) for fault in (faults.lose_snapshots, faults.damage_backup, faults.order_backup)),
    *(
        (fault, ())
        for fault in (faults.lose_every_disk, faults.lose_every_disk, faults.order_oldest)
    ),
)
"""For the runs in which the agents ship the log, and have their other duties."""
ON_THE_SENDER = (
    *(faults.kill_etcd, faults.kill_agent, faults.stall, faults.cut, faults.wipe),
    *(faults.slow_down, faults.freeze_etcd),
    (faults.lose_every_disk, ()),
    (faults.store, ("up", "down", "near")),
    (faults.webhook, ("up", "slow", "slow", "down")),
)
ON_THE_VERSION = (
    *[(faults.change, (minors.NEWER, minors.NEWER, minors.OLDER))] * 2,
    faults.snapshot_slowly,
)
"""Added to the others, in the runs that change etcd's minor version."""
_CALM = 600
_BUSY = 100
"""Seconds of the calm for which raft snapshots can still keep a member behind."""
_BACK_OFF = 60
"""The longest pause after a listing or a snapshot has failed."""
_PROTECTED_WITHIN, _DRILLED_WITHIN = 15, 100
"""The first is shorter than the interval between snapshots, so that those cannot hide a fault."""


def simulate(seed: int, only: str = "", ships: bool = False, upgrades: bool = False) -> World:
    """Raises `Broken`, with the seed and the end of the transcript. `only` names faults."""
    random = Random(f"faults {seed}")
    store = random.random() < 0.8 or ships
    world = World(
        seed,
        size=random.choice((1, 3, 3, 3, 3, 5)),
        topology=random.choice(("stable", "elastic")) if store else "stable",
        store=store,
        reuses_names=random.random() < 0.3,
        ships=ships,
    )
    if ships and seed % 2:
        faults.declare_clients(world, "app")
    if upgrades:
        faults.change(world, random.choice((minors.OLDER, minors.OLDER, minors.NEWER)))
    try:
        _storm(world, random, only.split(), ON_THE_VERSION if upgrades else ())
        _calm(world)
        if ships:
            _await_health(world)
            _await_protection(world)
    except NotPromised as limit:
        world.transcript.append(f"> the seed ends, as {limit}")
        world.cut_short = True
    except Broken as broken:
        story = "\n".join(world.transcript[-150:])
        raise Broken(f"promise {broken} (seed {seed})\n{story}") from None
    return world


def simulate_notifications(seed: int) -> World:
    """Faults that are rare and last long, since only what lasts is told."""
    random = Random(f"notifications {seed}")
    world = World(seed, size=random.choice((1, 3, 3, 3, 5)), ships=True)
    faults.notify(world)
    kinds = [faults.power_off, *random.sample(ON_THE_SENDER, random.randint(2, 5))]
    try:
        _calm(world)
        for _ in range(250):
            if random.random() < 0.05:
                strike(world, random, random.choice(kinds))
            if random.random() < 0.012:
                mend(world)
            world.tick()
        faults.webhook(world, "up")
        _calm(world)
        for _ in range(60 + 3 * MINUTE):  # A call that has failed is tried again within 60 s.
            world.tick()
        world.webhook.require_all_told()
    except Broken as broken:
        story = "\n".join(world.transcript[-150:])
        raise Broken(f"promise {broken} (seed {seed})\n{story}") from None
    return world


def _storm(world, random, only, more):
    # Each seed has only a few kinds of fault, so that rare combinations come up often.
    kinds = random.sample((*ON_A_HOST, *ON_THE_WORLD), random.randint(2, 7))
    if world.ships:
        named = (
            k for k in ON_THE_ARCHIVE if (k[0] if isinstance(k, tuple) else k).__name__ in only
        )
        kinds = list(named) or random.sample(ON_THE_ARCHIVE, random.randint(2, 7))
    elif only:
        kinds = [k for k in (*ON_A_HOST, *BY_NAME) if k.__name__ in only]
        kinds += [k for k in ON_THE_WORLD if k[0].__name__ in only]
    kinds += more
    rate = random.choice((0.08, 0.15, 0.3))
    if random.random() < 0.7:
        start = world.now
        while not world.converged():
            world.tick()
            require(world.now - start < _CALM, "to converge: no cluster formed")
        faults.back_up(world)
    world.hasty = True
    for _ in range(50):
        while random.random() < rate:
            strike(world, random, random.choice(kinds))
        if random.random() < 0.05:
            mend(world)
        world.tick()


def strike(world, random, kind):
    if isinstance(kind, tuple):
        fault, arguments = kind[0], [random.choice(kind[1])] if kind[1] else []
    elif world.hosts:
        fault, arguments = kind, [random.choice(world.hosts)]
    else:
        return
    # A cluster whose majority has moved cannot find itself: that takes an operator's restore.
    if fault is faults.move and not (world.converged() and world.settings.size > 1):
        return
    if fault is faults.cut:
        arguments.append(random.choice((1, 1, 2)))
    if fault is faults.terminate:
        arguments.append(random.choice((0, 2, 20)))
    shown = [a.machine.name if hasattr(a, "machine") else str(a) for a in arguments]
    world.transcript.append(f"> {fault.__name__} {' '.join(shown)}")
    fault(world, *arguments)
    world.disturb()


def mend(world):
    world.transcript.append("> mend")
    for host in world.hosts:
        host.awake_since = host.awake_since if host.powered else world.now
        host.powered, host.mounted, host.side = host.ends_at is None, True, 0
        host.cannot_replay = host.lacks_age = False
    faults.discovery(world, "true")
    faults.store(world, "up")
    world.disturb()


def _calm(world):
    mend(world)
    world.hasty = False
    if BAD_FLAG in world.settings.etcd.flags:
        faults.change(world, "revert")
    if world.settings.agent.startswith("broken"):
        faults.change(world, "agent")
    if world.elastic and world.settings.size == 1 and world.settings.template:
        faults.resize(world, 3)
    start = quiet = world.now
    while not (world.converged() and _orders_are_read(world)):
        require(world.now - start < _CALM, "to converge: the cluster is not at full strength")
        world.tick()
        operating.follow_advice(world)
        if world.changes_minor and (world.now - start) % _BUSY == 0:
            faults.write_less(world)
            operating.put_the_version_back(world)
        quiet = world.now if world.raft.leaders else quiet
        if world.now - quiet > 40:
            quiet = world.now
            operating.end_an_outage(world)


def _orders_are_read(world):
    return not world.ships or all(h.view.orders is world.store.orders for h in world.members())


def _await_protection(world):
    """A log that was altered is found by the next drill, or left behind by the next snapshot."""
    altered = archive.ALTERED in world.store.chunks.values()
    views = [host.view for host in world.hosts if host.view]
    failed = any(view.job(kind).failures for view in views for kind in (Inspect, TakeSnapshot))
    for _ in range((_DRILLED_WITHIN if altered else _PROTECTED_WITHIN) + _BACK_OFF * failed):
        world.tick()
        if world.converged() and world.promises.is_protected():
            return
    raise Broken("9: the store was not mended, and the loss of every disk would lose more")


def _await_health(world):
    """What is wrong with a cluster that serves is mended too."""
    for _ in range(_CALM):
        if not (ailment := _ailment(world)):
            return
        world.tick()
        operating.follow_advice(world)
    raise Broken(f"to converge: {ailment}")


def _ailment(world):
    members = world.members()
    if not world.converged():
        return "the cluster is not at full strength"
    if any(host.etcd.wrong for host in members):
        return "a member with wrong data serves"
    if world.alarms:
        return "an alarm refuses every write"
    slow = [host for host in members if host.latency > SLOW]
    if world.raft.leader_of(members[0]) in slow and slow != members:
        # The leadership moves for this reason only once in ten minutes.
        return "" if any(host.report.yielded for host in members) else "a slow member leads"
    return ""


def main(arguments):
    options = {name: name in arguments for name in ("ships", "upgrades")}
    seeds = range(*(int(argument) for argument in arguments if argument not in options))
    failed = restores = struck = 0
    for seed in seeds:
        try:
            world = simulate(seed, **options)
            restores, struck = restores + world.promises.restores, struck + world.faults
            if len(seeds) == 1:
                print("\n".join(world.transcript))
        except Broken as broken:
            failed += 1
            print(broken if len(seeds) == 1 else str(broken).partition("\n")[0], flush=True)
    print(f"{len(seeds)} seeds, {struck} events, {restores} restores, {failed} broken promises")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
