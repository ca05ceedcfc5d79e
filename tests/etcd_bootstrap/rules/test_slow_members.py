"""The simulation with slow, hung and unlucky members, and each guard against them taken out."""

from dataclasses import replace

import pytest

from etcd_bootstrap.etcd.log import Exit
from etcd_bootstrap.formats.orders import ReplaceOrder
from etcd_bootstrap.formats.record import Role
from etcd_bootstrap.rules import trial
from etcd_bootstrap.rules.model.view import Timer
from etcd_bootstrap.rules.remembering import timers
from etcd_bootstrap.rules.remembering.memory import Memory
from etcd_bootstrap.rules.upkeep import machines
from tests.support.simulation import faults
from tests.support.simulation.host import KILLED, Mishap
from tests.support.simulation.promises import Broken, require
from tests.support.simulation.run import simulate
from tests.support.simulation.weakening import always
from tests.support.simulation.world import TIMEOUTS, World

STORMS = (
    "load_slowly kill_etcd change wipe resize",
    "kill_twice fill_disk change",
    "hang_etcd crash_slowly",
    "make_duds kill_agent",
)


@pytest.mark.parametrize("storm", STORMS)
@pytest.mark.parametrize(
    "seeds",
    [range(15), pytest.param(range(15, 400), marks=pytest.mark.long)],
    ids=["few", "many"],
)
def test_the_promises_hold_and_the_cluster_converges(storm, seeds):
    for seed in seeds:
        simulate(seed, storm)


def until(world, condition, seconds=400):
    world.disturb()
    for _ in range(seconds):
        world.tick()
        if condition():
            return
    raise Broken("it never happened:\n" + "\n".join(world.transcript[-40:]))


def formed(topology="elastic"):
    world = World(topology=topology)
    until(world, world.converged)
    return world, world.hosts[0]


def said(world, words):
    return any(words in line for line in world.transcript)


def rolls_through(*mishaps):
    def scenario():
        world, host = formed()
        world.publish(timeouts=replace(TIMEOUTS, broken=300.0))
        host.mishaps = list(mishaps)
        faults.change(world, "setting")
        until(world, world.converged)
        require(not said(world, "halted"), "the settings were blamed")

    return scenario


def a_slow_member_keeps_its_machine():
    world, host = formed()
    faults.load_slowly(world, host, 100)
    faults.kill_etcd(world, host)
    until(world, world.converged)


def a_slow_learner_keeps_its_place():
    world, _ = formed("stable")
    faults.resize(world, 5)
    until(world, lambda: len(world.hosts) == 5)
    for host in world.hosts[3:]:
        host.mishaps = [Mishap(20)] * 9
    until(world, world.converged)
    require(not said(world, "is to be removed"), "a learner was discarded")


def a_hung_learner_is_replaced():
    world, host = formed()
    host.mishaps = [Mishap(10**6, hung=True)] * 1000  # No restart cures it.
    faults.wipe(world, host)
    until(world, lambda: any(member.role is Role.LEARNER for member in world.store.record.members))
    until(world, world.converged)


def is_replaced(mishap, seconds=400):
    def scenario():
        world, host = formed()
        host.mishaps = [mishap] * 1000
        faults.kill_etcd(world, host)
        until(world, lambda: host not in world.hosts, seconds)

    return scenario


def a_slow_survivor_replays_its_log():
    world, host = formed("stable")
    faults.load_slowly(world, host, 40)
    faults.kill_etcd(world, host)
    for other in world.hosts[1:]:
        faults.wipe(world, other)
    until(world, lambda: host.loading)
    started = world.now
    until(world, lambda: not host.loading)
    require(world.now - started >= 39, "it was stopped while it loaded")


def slow_members_prompt_no_restore():
    world, _ = formed("stable")
    for host in world.hosts:
        faults.load_slowly(world, host, 60)
        faults.kill_etcd(world, host)
    until(world, lambda: world.members())
    require(not said(world, "pulumi-etcd restore"), "a restore was advised")


def replacements_stop():
    world, host = formed()
    faults.make_duds(world, host)
    until(world, lambda: said(world, "I replace no more machines"))


def restore_without(world, host):
    faults.back_up(world)
    until(world, lambda: world.now > 30)
    faults.power_off(world, host)
    for other in world.hosts[1:]:
        faults.wipe(world, other)
    faults.order_restore(world, force=True)


def a_survivor_that_was_left_out_stays():
    """It was to be replaced anyway, by an order from before the restore."""
    world, host = formed()
    order = ReplaceOrder(host.machine.name, host.etcd.member_id, host.machine.id)
    restore_without(world, host)
    world.order(replace=order)
    until(world, lambda: said(world, "stays, as its disk may hold writes"))


def ignoring(clock):
    return lambda awaited: lambda view, c, about: set() if c is clock else awaited(view, c, about)


def blaming_every_exit(charge):
    return lambda view: charge(replace(view, exits=(Exit("it exited"),) * len(view.exits)))


PORT_TAKEN = Mishap(0, Exit("bind: address already in use"))
GUARDS = {
    "a trial waits on progress": (
        (timers, "_awaited", ignoring(Timer.TRIAL)),
        rolls_through(Mishap(60)),
    ),
    "a replacement waits on progress": (
        (timers, "_awaited", ignoring(Timer.BROKEN)),
        a_slow_member_keeps_its_machine,
    ),
    "a learner is given its time": (
        (timers, "_awaited", ignoring(Timer.IDLE)),
        a_slow_learner_keeps_its_place,
    ),
    "a survivor is given its time": (
        (timers, "_awaited", ignoring(Timer.STALLED)),
        a_slow_survivor_replays_its_log,
    ),
    "advice to restore waits on progress": (
        (timers, "_awaited", ignoring(Timer.NO_QUORUM)),
        slow_members_prompt_no_restore,
    ),
    "a learner is watched": ((machines, "has_caught_up", always(True)), a_hung_learner_is_replaced),
    "a crash loop is no progress": (
        (Memory, "progress", lambda _: lambda _, measured: measured),
        is_replaced(Mishap(10, Exit("panic"))),
    ),
    "a slow crash loop is one too": (
        (Memory, "progress", lambda _: lambda _, measured: measured),
        is_replaced(Mishap(150, Exit("panic")), 800),
    ),
    "work without end is none": (
        (timers, "_MAX_EXTENSION", lambda _: 10**6),
        is_replaced(Mishap(10**6, KILLED), 1000),
    ),
    "kills are not the settings' fault": (
        (trial, "_why_trial_failed", blaming_every_exit),
        rolls_through(*[Mishap(2, KILLED)] * 2),
    ),
    "a full disk is not the settings' fault": (
        (trial, "_why_trial_failed", blaming_every_exit),
        rolls_through(*[Mishap(0, Exit("no space left on device"))] * 3),
    ),
    "what stops the old settings too is not": (
        (trial, "_reconsider_failure", always(None)),
        rolls_through(*[PORT_TAKEN] * 12),
    ),
    "replacements stop": ((machines, "_MAX_REPLACEMENTS", lambda _: 99), replacements_stop),
    "the best copy keeps its machine": (
        (machines, "must_stay", always(None)),
        a_survivor_that_was_left_out_stays,
    ),
}


@pytest.mark.parametrize("guard", GUARDS)
def test_a_scenario_goes_wrong_without_its_guard(guard, monkeypatch):
    (owner, name, weakened), scenario = GUARDS[guard]
    scenario()
    monkeypatch.setattr(owner, name, weakened(getattr(owner, name)))
    with pytest.raises(Broken):
        scenario()


@pytest.mark.parametrize(
    ("mishaps", "cause"),
    [
        ([Mishap(2, KILLED)] * 5, "killed 5 times on trial"),
        ([Mishap(10**6, hung=True)], "does not serve with the new settings"),
        ([Mishap(130, Exit("panic"))] * 2, 'etcd says "panic" and does not start'),
    ],
)
def test_a_trial_that_keeps_failing_halts_the_roll_with_its_cause(mishaps, cause):
    world, host = formed()
    host.mishaps = list(mishaps)
    faults.change(world, "setting")
    until(world, lambda: host.step.state == "halted")
    assert cause in host.step.reason


def test_settings_that_are_withdrawn_leave_a_trial_on_a_full_disk():
    world, host = formed()
    faults.fill_disk(world, host)
    faults.change(world, "setting")
    until(world, lambda: said(world, "no space left"))
    faults.change(world, "revert")
    until(world, lambda: said(world, "no longer asked for"))


def test_no_elastic_machine_goes_while_the_record_cannot_be_read():
    world, host = formed()
    faults.store(world, "down")
    faults.power_off(world, host)
    until(world, lambda: said(world, "stays until I can read the record"))
    faults.store(world, "up")
    until(world, world.converged)


def test_a_roll_of_machines_stops_at_a_disk_with_unsaved_writes_until_it_is_ordered_away():
    world, host = formed()
    restore_without(world, host)
    until(world, lambda: world.members())
    faults.power_on(world, host)
    until(world, world.converged)
    faults.change(world, "image")
    until(world, lambda: said(world, f"then run `pulumi-etcd replace {host.machine.name}`"))
    until(world, lambda: sum(other.template != host.template for other in world.members()) == 2)
    faults.order_replace(world, host)
    until(world, world.converged)


def test_a_restore_that_has_copied_what_it_replaces_keeps_no_machine():
    world, _ = formed()
    faults.back_up(world)
    until(world, lambda: world.now > 30)
    faults.order_oldest(world)
    until(world, lambda: world.store.record.generation == 2)
    assert world.store.record.kept == ()
