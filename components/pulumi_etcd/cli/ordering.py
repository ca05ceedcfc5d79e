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

_LASTING = 3.0
_ATTEMPTS = 20
SETTLE = 10.0
"""Seconds for which a failure must last. One from before the order may take a moment to clear."""


def give(target: Target, what: str, amend: Callable[[Orders], Orders]) -> Orders:
    """`amend` gets the standing orders, under their next serial. `what` is for the history."""
    # Were the orders lost from the store, a serial that agents have seen would look obeyed.
    latest = max(target.statuses(), key=lambda status: status.orders, default=None)
    seen = latest.orders if latest else 0
    for _ in range(_ATTEMPTS):
        stored = target.store.read(ORDERS)
        # Read second, so that a swap which succeeds replaces these very orders.
        orders = target.orders()
        if latest and orders.serial < seen:
            # The store has gone back, and what it ordered then must not be ordered again.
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
    """Who has yet to read the orders. While the cluster serves, only its voters are waited for.

    A dead member's status looks fresh for minutes, but those who have read them know better.
    """
    listed, readers = voters(statuses), [s for s in statuses if s.orders >= orders.serial]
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
    """The fresh statuses, once they satisfy `done` or `enough` seconds have passed.

    Meanwhile it prints what an agent keeps saying. A passing step can read like a fault.
    """
    start = sound_at = time.monotonic()
    said: dict[str, str] = {}
    heard: dict[tuple[str, str], float] = {}

    def tell(who: str, sentence: str) -> None:
        if said.get(who) != sentence:
            said[who] = sentence
            say(f"{who}: {sentence}")

    while True:
        try:
            statuses = fresh(target.statuses(), target.now())
            if (statuses and done(statuses)) or time.monotonic() - start > enough:
                return statuses
        except PlatformError as error:
            statuses = []
            tell(target.name, str(error))
        else:
            obeying = (s for s in statuses if s.orders >= orders.serial)
            lines = [(s.name, failure(s) or s.sentence) for s in obeying]
            heard = {line: heard.get(line, time.monotonic()) for line in lines}
            for line, since in heard.items():
                if time.monotonic() - since >= _LASTING:
                    tell(*line)
            late = ", ".join(unread(statuses, orders))
            if not statuses:
                tell(
                    target.name, f"no agent is reporting{_clock(target)}; the order waits for them"
                )
            elif late and time.monotonic() - start > 2:
                tell(target.name, f"waiting for {late} to read the order")
        now = time.monotonic()
        failed = [s for s in statuses if s.orders >= orders.serial and failure(s)]
        if not failed:
            sound_at = now
        elif now - sound_at > SETTLE:
            raise CommandError(f"{failed[0].name}: {failure(failed[0])}. The order stands")
        if now - start > timeout:
            raise CommandError(
                f"not done after {timeout:g} s{_clock(target)}. The order stands: "
                "see `pulumi-etcd status`"
            )
        time.sleep(min(2.0, 0.1 + (now - start) / 20))


def _clock(target: Target) -> str:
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
