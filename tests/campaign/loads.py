"""The clients that renew leases, take locks, write large values, log in and are refused."""

import contextlib
import itertools

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd import messages
from etcd_bootstrap.etcd.client import Rejected
from tests.campaign import wire
from tests.campaign.grounds.base import PASSWORDS, USER
from tests.campaign.history import WRITE, Expiry, Hold

_KEPT, _LOCK = 10, 3
"""The seconds of their leases."""
_LEASES_EACH = 10**7
"""Each of these clients has so many IDs for its leases, above those of the others."""
_LARGE, _LARGE_EVERY = 900_000, 20
"""Bytes, which is near etcd's limit, and seconds."""
_OUT_OF_RANGE = 11


def keep_a_lease(clients, number):
    """It asks each machine in turn, and notes how long a lease outlived its last renewal."""
    leases, machines = itertools.count(number * _LEASES_EACH), itertools.count()
    lease = cluster = renewed = 0
    for _, client in clients.turns(number):
        start = clients.now()
        if not lease:
            with contextlib.suppress(EtcdError):
                wanted = next(leases)
                lease, cluster, renewed = wanted, wire.grant(client, wanted, _KEPT), start
        elif start - renewed > 1 and (answer := clients.renew(lease, next(machines))):
            if answer == (cluster, _KEPT):
                renewed = start
                clients.history.renewals += 1
            else:
                if answer[0] == cluster:
                    clients.history.lapses.append(Expiry(clients.now() - renewed, _KEPT))
                lease = 0


def take_the_lock(clients, number):
    """It takes a key under a lease if nobody has it, and gives it back if it still has it."""
    turns = clients.turns(number)
    for (name, client), lease in zip(turns, itertools.count(number * _LEASES_EACH)):
        with contextlib.suppress(EtcdError):
            if client.get("lock"):
                continue
            wire.grant(client, lease, _LOCK)
            taken = _if_unchanged(client, 0, {"request_put": {"key": "lock", "lease": lease}})
            if taken.succeeded:
                cluster, since = taken.header.cluster_id, taken.header.revision
                clients.history.holds.append(Hold(cluster, since, since, name))
                clients.pause()
                given = _if_unchanged(client, since, {"request_delete_range": {"key": "lock"}})
                if given.succeeded and given.header.cluster_id == cluster:
                    clients.history.holds.append(Hold(cluster, since, given.header.revision, name))


def _if_unchanged(client, revision, operation):
    unchanged = {"target": messages.COMPARE_MOD, "key": "lock", "mod_revision": revision}
    return client.call("KV/Txn", {"compare": [unchanged], "success": [operation]})


def write_large_values(clients, number):
    due = 0
    for count, (name, client) in enumerate(clients.turns(number)):
        if clients.now() > due:
            due, value = clients.now() + _LARGE_EVERY, f"large.{count}"
            clients.call(name, client, WRITE, ("c",), value, large=wire.repeated(value, _LARGE))


def log_in(clients, number):
    """Where auth is on, it writes with a password. It tries a wrong one first."""
    for count, (name, client) in enumerate(clients.turns(number)):
        if count % 15:  # etcd takes a tenth of a second of CPU for each try.
            continue
        with contextlib.suppress(EtcdError):
            client.log_in(USER, "a guess")
            clients.history.intrusions.append(name)
        with contextlib.suppress(EtcdError):
            client.log_in(USER, *PASSWORDS.values())
            clients.history.logins += bool(clients.call(name, client, WRITE, ("b",), f"in.{count}"))


def be_refused(clients, number):
    """It writes, in a transaction that etcd refuses for its read of a future revision.

    Only on an etcd without the fault that lets the other members apply such a transaction. A
    receipt that it left would count as a phantom write, since no call in the history asked for it.
    """
    for count, (_, client) in enumerate(clients.turns(number)):
        with contextlib.suppress(EtcdError):
            if count % 10 or clients.can_diverge:
                continue
            put, read = {"key": f"{wire.RECEIPTS}refused.{count}"}, {"key": "a", "revision": 2**62}
            try:
                client.call("KV/Txn", {"success": [{"request_put": put}, {"request_range": read}]})
            except Rejected as error:
                clients.history.refusals += error.code == _OUT_OF_RANGE
