"""Giving the agents an order, and following them until it is carried out."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable
from dataclasses import replace

from etcd_bootstrap.errors import Conflict, PlatformError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.orders import Orders
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.formats.store_keys import ORDERS
from etcd_bootstrap.stores import history
from pulumi_etcd.cli.display import say
from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.cli.target import Target, fresh, voters

_PRINT_AFTER = 3.0
"""Seconds for which an agent must keep the same sentence before it is printed."""
_ATTEMPTS = 20
SETTLE = 10.0
"""Seconds for which a failure must last to end the wait. One from before the order may take a
moment to clear."""


def give(target: Target, what: str, amend: Callable[[Orders], Orders]) -> Orders:
    """Change the orders in the store, and return them as written.

    `amend` is given the standing orders, which already have their next serial. `what` describes the
    order in the history.
    """
    # The new serial must be above any that an agent has seen, even if the store has lost the
    # orders. Otherwise the new order would look obeyed already.
    latest = max(target.statuses(), key=lambda status: status.orders, default=None)
    seen = latest.orders if latest else 0
    for _ in range(_ATTEMPTS):
        stored = target.store.read(ORDERS)
        # Read the orders after their version, so that a swap which succeeds replaces exactly these.
        orders = target.orders()
        if latest and orders.serial < seen:
            # The store was rolled back. Drop its old orders, so that they are not given again.
            orders = Orders(paused=latest.paused)
        orders = amend(replace(orders, serial=max(orders.serial, seen) + 1))
        try:
            target.store.swap(ORDERS, documents.dump(orders), stored.version if stored else None)
        except Conflict:
            continue
        except PlatformError as error:
            raise CommandError(f"the order may or may not have been given: {error}") from None
        history.add_order(target.store, orders.serial, what)
        return orders
    raise CommandError("the order was not given, because others keep giving theirs: try again")


def unread(statuses: list[Status], orders: Orders) -> list[str]:
    """Return the names of the members that have yet to read the orders.

    While the cluster serves, only its voters count. A dead member's status looks fresh for minutes,
    so a member is left out if every agent that has read the orders reports it as silent.
    """
    listed = voters(statuses)
    readers = [s for s in statuses if s.orders >= orders.serial]
    late = [s.name for s in statuses if s not in readers and (s.name in listed or not listed)]
    return [name for name in late if not readers or any(name not in s.silent for s in readers)]


def follow(
    target: Target,
    orders: Orders,
    timeout: float,
    done: Callable[[list[Status]], bool],
    failure: Callable[[Status], str] = lambda _: "",
    enough: float = math.inf,
) -> list[Status]:
    """Wait until the fresh statuses satisfy `done` or `enough` seconds pass, and return them.

    It raises `CommandError` after `timeout`, or if `failure` keeps finding a reason in a status.
    Meanwhile it prints each agent's sentence, but only one that lasts: a passing step can read like
    a fault.
    """
    start = no_failure_at = time.monotonic()
    printed: dict[str, str] = {}
    first_seen: dict[tuple[str, str], float] = {}

    def print_if_new(who: str, sentence: str) -> None:
        if printed.get(who) != sentence:
            printed[who] = sentence
            say(f"{who}: {sentence}")

    while True:
        try:
            statuses = fresh(target.statuses(), target.now())
            if (statuses and done(statuses)) or time.monotonic() - start > enough:
                return statuses
        except PlatformError as error:
            statuses = []
            print_if_new(target.name, str(error))
        else:
            obeying = (s for s in statuses if s.orders >= orders.serial)
            lines = [(s.name, failure(s) or s.sentence) for s in obeying]
            first_seen = {line: first_seen.get(line, time.monotonic()) for line in lines}
            for line, since in first_seen.items():
                if time.monotonic() - since >= _PRINT_AFTER:
                    print_if_new(*line)
            late = ", ".join(unread(statuses, orders))
            if not statuses:
                print_if_new(
                    target.name,
                    f"no agent is reporting{_clock_note(target)}; the order waits for them",
                )
            elif late and time.monotonic() - start > 2:
                print_if_new(target.name, f"waiting for {late} to read the order")
        now = time.monotonic()
        failed = [s for s in statuses if s.orders >= orders.serial and failure(s)]
        if not failed:
            no_failure_at = now
        elif now - no_failure_at > SETTLE:
            raise CommandError(f"{failed[0].name}: {failure(failed[0])}. The order stands")
        if now - start > timeout:
            raise CommandError(
                f"not done after {timeout:g} s{_clock_note(target)}. The order stands: "
                "see `pulumi-etcd status`"
            )
        time.sleep(min(2.0, 0.1 + (now - start) / 20))


def _clock_note(target: Target) -> str:
    warning = target.clock_warning()
    return f" ({warning})" if warning else ""


def confirm(target: Target) -> None:
    say(f"Type the cluster's name ({target.name}) to go ahead: ", end="")
    answer = sys.stdin.readline()
    if not answer:
        say("")
        raise CommandError("nothing was ordered: there is nobody to ask, so add --yes")
    if answer.strip() != target.name:
        raise CommandError("nothing was ordered")
