"""Clients that write, read, swap, hold leases and watch, and keep the history.

Each stays with one machine, member or not, and no partition cuts it off. So whatever a machine on
the wrong side of a fault is willing to say, a client hears it.
"""

import contextlib
import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.etcd.client import Client, Rejected
from etcd_bootstrap.net.grpc.channel import Channel
from tests.campaign import checker, loads, wire
from tests.campaign.history import (
    KEYS,
    LEASED,
    READ,
    SWAP,
    WRITE,
    Audit,
    Call,
    Copy,
    Expiry,
    History,
    Revocation,
    Watch,
)

_WRITERS, _WATCHERS, _PAUSE, _TIMEOUT = 5, 2, 0.15, 1.5
_BRIEF, _ENDLESS = 4, 10**6
"""Leases, in seconds."""
_NOT_FOUND = 5


class Clients:
    def __init__(self, ground, first_revision=2):
        self.history = History()
        self.watching = [first_revision] * _WATCHERS
        """The revision that each watcher wants next."""
        self.can_diverge = any(map(versions.can_diverge, ground.versions))
        """Whether any etcd that the cluster may run mishandles a transaction that it refuses."""
        self._ground = ground
        self._began, self._stopped = time.monotonic(), threading.Event()
        self._began_by_calendar = time.time()
        self._turn_locks = []
        self._pool = ThreadPoolExecutor(5 * _WRITERS, initializer=ground.enter_network)

    def __enter__(self):
        jobs = [(self._write, n) for n in range(_WRITERS)]
        jobs += [(self._watch, n) for n in range(_WATCHERS)]
        jobs += [(self._lease, 0), (self._let_expire, 1)]
        more = loads.keep_a_lease, *[loads.take_the_lock] * 2
        more += loads.write_large_values, loads.log_in, loads.be_refused
        jobs += [(load, self, number) for number, load in enumerate(more, 1)]
        self._working = [self._pool.submit(*job) for job in jobs]
        return self

    def __exit__(self, *_):
        self.stop()
        self._pool.shutdown()

    def stop(self):
        self._stopped.set()
        for work in self._working:
            work.result()

    def verdict(self, page=None):
        """Between turns: a call is recorded once it returns, and its write can be seen before."""
        with contextlib.ExitStack() as stack:
            for lock in self._turn_locks:
                stack.enter_context(lock)
            return checker.check(self.history, page)

    def now(self):
        return time.monotonic() - self._began

    def calendar(self, moment):
        """A time of the history, as a time of day."""
        return self._began_by_calendar + moment

    def pause(self):
        self._stopped.wait(2 * _PAUSE)

    def last_acknowledged(self, time_of_day):
        """The last write that had been acknowledged by then, or None."""
        before = time_of_day - self._began_by_calendar
        calls = (call for call in reversed(self.history.calls) if call.end < before)
        return next((call for call in calls if call.reply and call.reply.wrote), None)

    def acknowledged(self, since=0):
        calls = self.history.calls
        return [call for call in calls if call.start >= since and call.reply and call.reply.wrote]

    def ask(self, machines, question, timeout=_TIMEOUT, context=None):
        """`question(client)` of each machine's etcd, by machine, for those that answer."""

        def ask_one(machine):
            client = Client(
                *self._ground.endpoint(machine), context or self._ground.context, timeout
            )
            with contextlib.closing(client), contextlib.suppress(EtcdError):
                return question(client)

        answers = zip(machines, self._pool.map(ask_one, machines), strict=True)
        return {machine: answer for machine, answer in answers if answer is not None}

    def renew(self, lease, number):
        """What one of the machines answers, or None."""
        if not (machines := self._ground.machines):
            return None
        place = self._ground.endpoint(machines[number % len(machines)])
        channel = Channel(*place, self._ground.context)
        with contextlib.closing(channel), contextlib.suppress(EtcdError):
            return wire.renew(channel, lease, _TIMEOUT)

    def audit(self, size):
        def read_all(client):
            found = client.get_prefix(wire.RECEIPTS)
            receipts = dict(wire.receipt(kv.key, kv.revision) for kv in found)
            voters = sum(not member.learner for member in client.members())
            return client.status().cluster_id, voters, receipts, wire.large_is_whole(client)

        start, answers = self.now(), self.ask(self._ground.machines, read_all, timeout=20)
        copies = tuple(Copy(machine.name, *answer) for machine, answer in answers.items())
        return Audit(start, size, copies)

    def call(self, name, client, kind, keys=(), value="", expected=0, **more):
        start, reply = self.now(), None
        with contextlib.suppress(EtcdError):
            reply = wire.send(client, kind, keys, value, expected, **more)
        self.history.calls.append(Call(kind, keys, start, self.now(), reply, value, expected, name))
        return reply

    def turns(self, number, connect=Client):
        """The client's machine's name and a connection to it, after each pause, until the end."""

        def chosen():
            machines = self._ground.machines
            machine = machines[number % len(machines)] if machines else None
            return machine and (machine.name, self._ground.endpoint(machine))

        turn = threading.Lock()
        if connect is Client:  # A watcher's turn has no end, and it writes nothing.
            self._turn_locks.append(turn)
        while not self._stopped.wait(_PAUSE):
            if place := chosen():
                timeout = [_TIMEOUT] if connect is Client else []
                link = connect(*place[1], self._ground.context, *timeout)
                with contextlib.closing(link):
                    while not self._stopped.wait(_PAUSE) and place == chosen():
                        with turn:
                            yield place[0], link

    def _write(self, number):
        dice, seen = random.Random(number), dict.fromkeys(KEYS, 0)
        for count, (name, client) in enumerate(self.turns(number)):
            kind = dice.choice((READ, READ, WRITE, SWAP, SWAP))
            keys = tuple(dice.sample(KEYS[:-1], dice.randint(1, 2)))
            asked = () if kind == READ else (keys, f"{number}.{count}", seen[keys[0]])
            if (reply := self.call(name, client, kind, *asked)) and reply.wrote:
                seen |= dict.fromkeys(keys, reply.revision)
            elif reply:
                seen = {key: reply.held(key)[1] for key in KEYS}

    def _lease(self, number):
        """It writes a key under a lease, and then revokes that."""
        turns, leases = self.turns(number), itertools.count(1, 2)
        for (name, client), lease in zip(turns, leases, strict=False):
            try:
                client.call("Lease/LeaseGrant", {"TTL": _ENDLESS, "ID": lease})
            except EtcdError:
                continue
            self.call(name, client, WRITE, (LEASED,), f"lease.{lease}", lease=lease)
            self.pause()
            start = self.now()
            revoked = any(_revoked(client, lease) for _, client in turns)
            end = self.now() + (0 if revoked else _ENDLESS)  # The run has ended first.
            self.history.revocations.append(Revocation(f"lease.{lease}", start, end))

    def _let_expire(self, number):
        held, leases = None, itertools.count(2, 2)
        for _, client in self.turns(number):
            with contextlib.suppress(EtcdError):
                if held is None:
                    start, lease = self.now(), next(leases)
                    held = wire.grant(client, lease, _BRIEF)
                elif not (found := client.call("KV/Range", {"key": f"brief/{lease}"})).kvs:
                    if found.header.cluster_id == held:
                        self.history.expiries.append(Expiry(self.now() - start, _BRIEF))
                    held = None

    def _watch(self, number):
        since = 0
        for name, channel in self.turns(number, Channel):
            watch = None
            answers = wire.watch(channel, self.watching[number], 2 * _TIMEOUT)
            with contextlib.suppress(EtcdError), contextlib.closing(answers):
                for cluster, compacted, receipts in answers:
                    since = since or cluster
                    if watch is None:
                        watch = Watch(name, cluster, self.watching[number], since)
                        self.history.watches.append(watch)
                    for value, revision in receipts:
                        watch.events.append((revision, value, self.now()))
                        self.watching[number], since = revision + 1, cluster
                    if compacted:
                        self.watching[number], since = compacted + 1, cluster
                    if compacted or self._stopped.is_set():
                        break


def _revoked(client, lease):
    try:
        client.call("Lease/LeaseRevoke", {"ID": lease})
    except EtcdError as error:
        return isinstance(error, Rejected) and error.code == _NOT_FOUND
    return True
