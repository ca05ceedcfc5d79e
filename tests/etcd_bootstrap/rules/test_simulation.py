"""The seeded simulation, and proof that it can fail: each guard is taken out in turn."""

from dataclasses import replace

import pytest

from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.formats.machine import Existence
from etcd_bootstrap.formats.record import Role
from etcd_bootstrap.rules import minor_steps, own_member, trial
from etcd_bootstrap.rules.duties import inspecting
from etcd_bootstrap.rules.model import quorum, timekeeping
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.recovery import (
    loss,
    lost_quorum,
    lost_record,
    reports,
    sources,
    start_plans,
)
from etcd_bootstrap.rules.remembering.absences import Absences
from etcd_bootstrap.rules.reporting import sender
from etcd_bootstrap.rules.reporting.sender import Sender
from etcd_bootstrap.rules.takeover import restoring, steps
from etcd_bootstrap.rules.upkeep import (
    access,
    divergence,
    machines,
    membership,
    new_agent,
    space,
    turns,
)
from tests.support.simulation import copying
from tests.support.simulation.promises import Broken
from tests.support.simulation.run import simulate, simulate_notifications
from tests.support.simulation.run_takeovers import hand_over, take_over
from tests.support.simulation.script import TRANSCRIPTS, played
from tests.support.simulation.weakening import always, without_checkpoints
from tests.support.simulation.world import World


@pytest.mark.parametrize("first", range(0, 500, 100))
def test_the_promises_hold_and_the_cluster_converges(first):
    for seed in range(first, first + 100):
        simulate(seed)


@pytest.mark.long
@pytest.mark.parametrize("first", range(500, 20_000, 500))
def test_the_promises_hold_for_twenty_thousand_seeds(first):
    for seed in range(first, first + 500):
        simulate(seed)


@pytest.mark.parametrize(
    "seeds",
    [
        range(30),
        *(pytest.param(range(n, n + 100), marks=pytest.mark.long) for n in range(30, 1030, 100)),
    ],
    ids=str,
)
def test_the_promises_hold_with_a_shipped_log_a_faulty_store_and_wrong_clocks(seeds):
    for seed in seeds:
        simulate(seed, ships=True)


@pytest.mark.parametrize(
    ("seeds", "ships"),
    [
        (range(60), False),
        (range(5), True),
        *(pytest.param(range(n, n + 500), False, marks=pytest.mark.long) for n in (60, 560, 1060)),
        pytest.param(range(5, 105), True, marks=pytest.mark.long),
    ],
    ids=str,
)
def test_the_promises_hold_while_the_minor_version_goes_up_and_down(seeds, ships):
    for seed in seeds:
        simulate(seed, ships=ships, upgrades=True)


@pytest.mark.parametrize(
    "seeds",
    [
        range(4),
        *(pytest.param(range(n, n + 50), marks=pytest.mark.long) for n in range(4, 204, 50)),
    ],
    ids=str,
)
def test_no_notification_is_dropped_or_repeated(seeds):
    for seed in seeds:
        simulate_notifications(seed)


@pytest.mark.long
@pytest.mark.parametrize(
    ("owner", "name", "answer", "promise"),
    [
        (Sender, "is_me", True, "to tell once"),
        (sender, "_speaks_instead", False, "to tell once"),
        (sender, "_speaks_instead", True, "to tell"),
    ],
)
def test_the_simulation_catches_a_wrong_sender(monkeypatch, owner, name, answer, promise):
    monkeypatch.setattr(owner, name, lambda *_: answer)
    with pytest.raises(Broken, match=f"^promise {promise}:"):
        for seed in range(100):
            simulate_notifications(seed)


@pytest.mark.parametrize(
    "seeds",
    [
        range(8),
        *(pytest.param(range(n, n + 100), marks=pytest.mark.long) for n in range(8, 508, 100)),
    ],
    ids=str,
)
def test_the_promises_hold_in_takeovers_from_either_side(seeds):
    for seed in seeds:
        take_over(seed)
        hand_over(seed)


@pytest.mark.long
@pytest.mark.parametrize(
    ("owner", "name", "weakened", "simulation", "promise"),
    [
        (restoring, "why_not", lambda *_: "", hand_over, "1|5"),
        (steps, "_keeps_quorum", lambda *_: True, take_over, "3"),
        (View, "size", property(lambda view: view.settings.size), take_over, "17"),
    ],
)
def test_the_simulation_catches_a_missing_guard_of_takeovers(
    monkeypatch, owner, name, weakened, simulation, promise
):
    monkeypatch.setattr(owner, name, weakened)
    with pytest.raises(Broken, match=f"^promise ({promise}):"):
        for seed in range(300):
            simulation(seed)


def test_a_seed_always_tells_the_same_story():
    assert simulate(7).transcript == simulate(7).transcript != simulate(8).transcript


def test_the_long_runs_quicker_copies_tell_the_same_story(monkeypatch):
    story = simulate(7, ships=True).transcript
    for module in copying.users():
        monkeypatch.setattr(module, "replace", copying.replace)
    assert sources.replace is copying.replace and simulate(7, ships=True).transcript == story


def silence_is_loss(lost):
    return lambda view, member: lost(view, member) or ("" if view.report_of(member) else "silent")


def unlisted_is_lost(lost):
    def judge(view, member):
        unlisted = view.machines is not None and all(m.name != member.name for m in view.machines)
        return lost(view, member) or ("unlisted" if unlisted and not view.report_of(member) else "")

    return judge


def unmounted_is_empty(lost):
    def judge(view, member):
        unmounted = any(r.name == member.name and r.disk_state is None for r in view.reports)
        return lost(view, member) or ("unmounted" if unmounted else "")

    return judge


def one_look_is_enough(looked_up):
    def look(self, existences, *rest):
        believed = {
            h: Existence.DESTROYED if f is Existence.NOT_FOUND else f for h, f in existences.items()
        }
        looked_up(self, believed, *rest)

    return look


def without_control(looked_up):
    return lambda self, existences, own, *rest: looked_up(
        self, {**existences, own: Existence.EXISTS}, own, *rest
    )


def last_writer_wins(swap):
    return lambda world, host, _, record: swap(world, host, world.store.record, record)


def ignoring_the_turn(take):
    def take_anyway(view, record):
        wants = turns.want(view).name != "NOTHING"
        return take(view, replace(record, turn=view.me.member_id) if wants else record)

    return take_anyway


def promoting_unrecorded(grow):
    def grow_at_once(view, record):
        members = [replace(s, role=Role.PROMOTING) if s.joining else s for s in record.members]
        return grow(view, replace(record, members=tuple(members)))

    return grow_at_once


def oldest_first(_):
    def choose(view, record):
        return sources.Choice(
            min(sources.known(view, record), key=lambda s: s.revision, default=None)
        )

    return choose


# Each with the faults that it guards against, so that the search is short.
GUARDS = {
    "silence is not loss": (quorum, "why_lost", silence_is_loss, "cut"),
    "absence from a listing is not loss": (quorum, "why_lost", unlisted_is_lost, "cut discovery"),
    "an unmounted disk is not empty": (quorum, "why_lost", unmounted_is_empty, "detach"),
    "not found must be repeated": (Absences, "looked_up", one_look_is_enough, "cut discovery"),
    "a platform must find the asker": (Absences, "looked_up", without_control, "cut discovery"),
    "the record is swapped, not written": (World, "swap", last_writer_wins, "stall wipe cut"),
    "history forbids founding": (
        lost_record,
        "evidence_of_a_cluster",
        always(""),
        "lose_record wipe",
    ),
    "a start plan with a dead founder is redrawn": (
        start_plans,
        "_is_still_valid",
        always(True),
        "wipe",
    ),
    "only removed members set data aside": (own_member, "_is_removed", always(True), "kill_etcd"),
    "a change is recorded first": (membership, "grow", promoting_unrecorded, "wipe"),
    "the only copy keeps its machine": (turns, "halted", always(""), "change"),
    "a member that lost its log never starts": (
        own_member,
        "_has_amnesia",
        always(False),
        "lose_log",
    ),
    "a restore needs a lost majority": (quorum, "beyond_repair", always(True), "cut"),
    "survivors stop first": (lost_quorum, "_unfenced", always([]), "wipe hang_agent"),
    "the newest data is taken": (sources, "choose", oldest_first, "wipe"),
    "no empty start unasked": (lost_quorum, "_refusal", always(""), "wipe"),
    "revisions are bumped": (start_plans, "floor_above", lambda _: lambda same: same, "wipe"),
    "one turn at a time": (turns, "take", ignoring_the_turn, "change"),
    "a turn needs every member": (turns, "_whole", always(True), "change power_off"),
    "a removal must leave a quorum": (membership, "_can_spare", always(True), "resize power_off"),
    "a replacement must leave a quorum": (
        machines,
        "_quorum_without",
        always(True),
        "hang_agent power_off",
    ),
}


@pytest.mark.parametrize("guard", GUARDS)
def test_the_simulation_catches_a_missing_guard(guard, monkeypatch):
    owner, name, weakened, faults = GUARDS[guard]
    with monkeypatch.context() as patch, pytest.raises(Broken) as caught:
        patch.setattr(owner, name, weakened(getattr(owner, name)))
        for seed in range(150):
            simulate(seed, faults)
    print(str(caught.value).partition("\n")[0])
    simulate(seed, faults)  # With the guard back, the same seed passes.


# Each with its faults, and the promise that is broken without it.
ARCHIVE_GUARDS = {
    "a replay checks the hashes": (
        Catalog,
        "plan_from",
        without_checkpoints,
        "alter_chunk lose_every_disk",
        "13",
    ),
    "no loss needs a majority's logs": (
        reports,
        "_gave_all",
        always(True),
        "store lose_every_disk",
        "13",
    ),
    "time goes by the majority": (
        timekeeping,
        "agree",
        always(timekeeping.TimeOfDay()),
        "set_clock",
        "14",
    ),
    "a loss in the store is made up for": (inspecting, "shortfall", always(""), "lose_chunk", "9"),
}


@pytest.mark.parametrize("guard", ARCHIVE_GUARDS)
def test_the_simulation_catches_a_missing_guard_of_the_archive(guard, monkeypatch):
    owner, name, weakened, faults, promise = ARCHIVE_GUARDS[guard]
    with monkeypatch.context() as patch, pytest.raises(Broken, match=f"^promise {promise}:"):
        patch.setattr(owner, name, weakened(getattr(owner, name)))
        for seed in range(60):
            simulate(seed, faults, ships=True)
    simulate(seed, faults, ships=True)


@pytest.mark.parametrize(
    ("owner", "name", "answer", "transcript", "promise"),
    [
        (sources, "_check", None, "lone_survivor_is_wrong", "13"),
        (divergence, "stop_if_diverged", None, "member_diverges", "to stop"),
        (new_agent, "_why_not_first", "", "new_agent_hangs", "to stop"),
        (new_agent, "_failure", "", "new_agent_hangs", "to stop"),
        (loss, "refusal", "", "altered_log_costs_too_much", "10"),
        (space, "lacks_room", False, "no_room_to_defragment", "to leave room"),
        (new_agent, "unable_to_read", "", "one_agent_cannot_read_the_log", "to change together"),
        (trial, "_may_restart_again", True, "upgrade_meets_a_member_that_is_down", "3"),
        (access, "holds_clients_at_first", False, "clients_wait_for_their_rights", "15"),
    ],
)
def test_a_transcript_catches_a_missing_guard(
    monkeypatch, owner, name, answer, transcript, promise
):
    monkeypatch.setattr(owner, name, lambda *_: answer)
    with pytest.raises(Broken, match=f"^{promise}:"):
        played(TRANSCRIPTS / f"{transcript}.txt")


def test_a_restore_on_the_recorded_version_would_pass_over_an_upgraded_member(monkeypatch):
    monkeypatch.setattr(minor_steps, "for_restore", lambda _view, proven, _source: proven)
    with pytest.raises(Broken, match=r"^5: newer data was passed over"):
        played(TRANSCRIPTS / "restore_comes_within_an_upgrade.txt")
