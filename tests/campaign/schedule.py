"""From a seed to its rounds. It is pure, so a seed always gives the same faults in the same order.

A round is a few overlapping faults, often in the middle of a change. Then they all end, and the
cluster must come back to full strength with no help.
"""

import itertools
import random
from dataclasses import dataclass

from etcd_bootstrap.formats.settings import Topology

PASSING = (
    "kill_etcd",
    "kill_agent",
    "pause_etcd",
    "pause_agent",
    "pause_machine",
    "power_cut",
    "blackout",
    "partition",
    "one_way_partition",
    "broken_link",
    "delay",
    "full_disk",
    "cut_from_cloud",
    "store_down",
    "api_down",
    "flaky_cloud",
    "empty_listing",
    "lie",
    "kill_shipper",
    "dead_agent",
    "slow_disk",
    "hung_disk",
    "failing_disk",
    "wrong_clock",
    "roll_back_statuses",
)
CHUNKS = ("lose_chunk", "late_chunk", "damage_chunk")
_OF_A_DISK = ("wipe", "lose_disk", "damage", "put_back", "wrong_data")
_OF_A_BACKUP = ("lose_backup", "damage_backup")
_OF_THE_RECORD = ("lose_record", "damage_record", "roll_back_record")
KINDS = (
    *(*PASSING, *CHUNKS, *_OF_A_DISK, *_OF_A_BACKUP, *_OF_THE_RECORD),
    *("lose_machine", "hang", "kill_replays"),
)
ROLLS = ("roll_settings", "roll_version", "roll_agent", "roll_machines")
DISASTERS = ("lose_majority", "lose_all", "lose_too_much")
RESTORES = (*DISASTERS, "order_restore", "undo_restore")
CHANGES = ("scale", "revoke", "switch_auth", "undo", *ROLLS, *RESTORES)
LEADER, BUSY, ANY = "the leader", "the busy member", "any member"

_FAULT_DECK = (*KINDS, "kill_etcd", "partition", "wipe", "wipe", "damage", "damage", "lose_machine")
_CHANGE_DECK = (*CHANGES, "scale", "scale", "lose_majority", "lose_all", *[""] * 6)
_NEED_A_QUORUM = ("damage", "hang", "put_back", *_OF_THE_RECORD)
"""With the quorum lost as well, the agents rightly wait for a person."""
_TWO_MINORS = ("3.6", "3.7")
_ETCDS = (("3.7",), _TWO_MINORS, ("3.5.30", "3.5"))
"""A roll of the version goes back and forth between the two of a pair."""
_NEED_ONE_MINOR = ("lose_too_much", "undo_restore", "undo")
"""A downgrade puts the older backups out of reach, and `undo` is given only one etcd."""


@dataclass(frozen=True)
class Fault:
    kind: str
    target: str = ANY
    after: float = 0.0
    """Seconds from the moment when the round's change is seen to have begun."""
    lasts: float = 2.0
    dice: int = 0
    """Seeds the fault's own choices."""

    def __str__(self):
        return f"{self.kind} ({self.target}, +{self.after:.1f} s, for {self.lasts:.1f} s)"


@dataclass(frozen=True)
class Round:
    faults: tuple[Fault, ...]
    change: str = ""
    dice: int = 0

    def __str__(self):
        kinds = ", ".join(fault.kind for fault in self.faults)
        return f"{self.change}: {kinds}" if self.change else kinds


@dataclass(frozen=True)
class Plan:
    topology: Topology
    versions: tuple[str, ...]
    """The first is the one that it starts with."""
    rounds: tuple[Round, ...]


def plan(ground, seed, faults, most=6):
    """A round has up to `most` faults, and at least half as many."""
    topology, versions = ground.topologies[seed % len(ground.topologies)], _ETCDS[seed % 3]
    lacking = ground.lacks(topology) | ({"roll_version"} if len(versions) == 1 else set())
    changes = _CHANGE_DECK
    if versions == _TWO_MINORS:
        changes = tuple("roll_version" if c in _NEED_ONE_MINOR else c for c in changes)
    return Plan(topology, versions, tuple(_rounds(seed, faults, most, topology, changes, lacking)))


def destroys_data(kind, topology):
    dies_with_machine = topology is Topology.ELASTIC and kind in ("lose_machine", "hang")
    return dies_with_machine or kind in _OF_A_DISK


def replaces_disks(change, topology):
    """One fault on top of such a change can leave three members with one disk."""
    return change == "roll_machines" and topology is Topology.ELASTIC


def _rounds(seed, faults, most, topology, change_deck, lacking):
    """Rounds with at least so many faults. A longer run begins as a shorter one does."""
    dice, deck, size, dealt = random.Random(seed), [], 3, []
    changes = itertools.chain.from_iterable(_shuffles(dice, change_deck, lacking))
    while len(dealt) < faults:
        change = next(changes)
        may_restore = change in RESTORES or replaces_disks(change, topology)
        spare_disks = 1 if change else size // 2
        # What a restore must keep is worked out from the backups, before the round's faults.
        barred = {*_NEED_A_QUORUM, *_OF_A_BACKUP} if may_restore else {"kill_replays"}
        if change in RESTORES and dice.random() < 0.4:
            deck.insert(0, "kill_replays")
        # Wrong data is mended unaided once a day, by a majority that has not copied it.
        barred |= {"wrong_data"} if change or "wrong_data" in dealt else set()
        if change == "lose_all" and dice.random() < 0.4:
            deck.insert(0, dice.choice(CHUNKS))
        elif change == "lose_all":
            barred |= {*CHUNKS}
        chosen, after = [], dice.uniform(0, 0.4)
        for _ in range(dice.randint((most + 1) // 2, most)):
            barred |= {k for k in KINDS if not spare_disks and _takes_a_member(k, topology)}
            if barred.issuperset(deck):
                deck += next(_shuffles(dice, _FAULT_DECK, lacking | {*deck}))
            kind = next(kind for kind in deck if kind not in barred)
            deck.remove(kind)
            if _takes_a_member(kind, topology):
                spare_disks = 0 if kind == "wrong_data" else spare_disks - 1
                barred.add("wrong_data")
            target = dice.choice((LEADER, BUSY, ANY))
            chosen.append(Fault(kind, target, after, dice.uniform(1.5, 7), dice.getrandbits(32)))
            after += dice.uniform(0, 1.5)
        yield Round(tuple(chosen), change, dice.getrandbits(32))
        dealt += [fault.kind for fault in chosen]
        size = other_size(size) if change == "scale" else size


def other_size(size):
    return 5 if size == 3 else 3


def _takes_a_member(kind, topology):
    """It never ends by itself, so only a quorum of the others can repair it."""
    return kind == "hang" or destroys_data(kind, topology)


def _shuffles(dice, cards, lacking):
    cards = [card for card in cards if card not in lacking]
    while True:
        yield dice.sample(cards, len(cards))
