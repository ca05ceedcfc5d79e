"""Real takeovers under seeded faults, with the campaign's clients on the old and the new members.

Porcupine and the campaign's other checks judge the history.
"""

import contextlib
import os
import signal
import time
from collections import namedtuple
from random import Random
from types import SimpleNamespace

import psutil
import pytest

from etcd_bootstrap.formats.store_keys import LOG, RECORD
from etcd_bootstrap.formats.takeover import Stage
from tests.campaign import bad_disks, clocks
from tests.campaign.clients import Clients
from tests.campaign.grounds.base import Missed
from tests.support.adopting import Adopting
from tests.support.old_cluster import OldCluster
from tools.etcd import etcd

pytestmark = [pytest.mark.long, pytest.mark.own_versions, pytest.mark.timeout(900)]

Place = namedtuple("Place", "name port")


@contextlib.contextmanager
def kill_agent(old, new, dice):
    node = dice.choice(new.nodes)
    node.kill_agent()
    yield
    node.start()


@contextlib.contextmanager
def power_off_new(old, new, dice):
    node = dice.choice(new.nodes)
    node.power_off()
    yield
    node.start()


@contextlib.contextmanager
def kill_old(old, new, dice):
    running = [member for member in old.members if member.running]
    struck = dice.sample(running, min(1, len(running)))
    for member in struck:
        member.kill()
    yield
    for member in struck:
        member.start()


@contextlib.contextmanager
def freeze_a_side(old, new, dice):
    """To the other side, this is a cut between the two sites."""
    old_pids = [member.process.pid for member in old.members if member.running]
    pids = dice.choice((old_pids, [pid for node in new.nodes if (pid := node.etcd_pid)]))
    for number in (signal.SIGSTOP, signal.SIGCONT):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        if number == signal.SIGSTOP:
            yield


@contextlib.contextmanager
def bad_new_disk(old, new, dice):
    node = dice.choice(new.nodes)
    effect = dice.choice((dice.choice(bad_disks.SLOW), bad_disks.HUNG, *bad_disks.FAILING))
    with _tampering([node.agent.pid, node.etcd_pid], effect):
        yield


@contextlib.contextmanager
def slow_old_disk(old, new, dice):
    pid = dice.choice(old.members).process.pid
    with _tampering([pid], dice.choice((*bad_disks.SLOW, bad_disks.HUNG))):
        yield


def _tampering(pids, effect):
    try:
        processes = [psutil.Process(pid) for pid in pids if pid]
    except psutil.NoSuchProcess:
        raise Missed from None
    return bad_disks.tampering(processes, *effect)


@contextlib.contextmanager
def wrong_clock(old, new, dice):
    node = dice.choice(new.nodes)
    node.set_clock(clocks.some_offset(dice))
    yield
    node.set_clock(0)


@contextlib.contextmanager
def freeze_agent(old, new, dice):
    agent = dice.choice(new.nodes).agent
    agent.send_signal(signal.SIGSTOP)
    yield
    agent.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def lose_log(old, new, dice):
    for entry in new.store.entries(LOG)[-3:]:
        new.store.delete(entry.key)
    yield


@contextlib.contextmanager
def roll_back_record(old, new, dice):
    """To what it was a moment before."""
    earlier = new.store.read(RECORD).data
    yield
    new.store.write(RECORD, earlier)


FAULTS = (
    *(kill_agent, power_off_new, kill_old, freeze_a_side, bad_new_disk, slow_old_disk),
    *(wrong_clock, freeze_agent, lose_log, roll_back_record),
)


def under_faults(old, new, dice, done):
    """Faults strike until the step is done, or six have. Returns how many did."""
    struck = 0
    while struck < 6 and not (struck and done()):
        time.sleep(dice.uniform(0.0, 1.5))
        with contextlib.suppress(Missed), dice.choice(FAULTS)(old, new, dice):
            time.sleep(dice.uniform(0.5, 3.0))
            struck += 1
    new.until(done, 240)
    return struck


@pytest.mark.parametrize("seed", range(20))
def test_the_history_of_a_takeover_is_linearizable(tmp_path, seed):
    dice = Random(seed)
    version, calls_off = ("3.4", "3.5", "3.6", "3.7")[seed % 4], seed % 5 == 4
    old_size, size = dice.choice((1, 3, 3, 5)), dice.choice((1, 3, 3))
    old = OldCluster(tmp_path / "old", old_size, version, plain_peers=seed % 3 == 2)
    with old, Adopting(tmp_path / "new", old.start(), size) as new:
        new.begin()
        olds = [Place(m.name, m.port) for m in old.members]
        news = [Place(n.name, n.machine.ports.client) for n in new.nodes]
        ground = SimpleNamespace(
            machines=[olds[0], *news[:2], *olds[1:3]],
            endpoint=lambda machine: ("127.0.0.1", machine.port),
            context=old.context,
            versions=[etcd(version).name],
            enter_network=lambda: None,
        )
        with Clients(ground) as clients:
            struck = under_faults(old, new, dice, lambda: new.progress().done)
            if calls_off:
                new.ask_to_call_off()
                struck += under_faults(old, new, dice, lambda: new.stage is Stage.CALLED_OFF)
            else:
                new.ask_to_finish()
                struck += under_faults(old, new, dice, lambda: new.progress().done)
                assert new.stage is Stage.FINISHED and new.record.generation == 1
            ground.machines, since = olds if calls_off else news, clients.now()
            new.until(lambda: len(clients.acknowledged(since)) > 10)
            clients.stop()
            size = len(ground.machines)
            audit = new.until(lambda: len((one := clients.audit(size)).copies) == size and one)
            clients.history.audits.append(audit)
            assert not clients.verdict(tmp_path / "history.html").violations
        print(f"{etcd(version).name}: {struck} faults, {len(clients.history.calls)} calls")
