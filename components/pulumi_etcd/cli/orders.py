"""`pulumi-etcd pause`, `resume`, `backup` and `replace`. With no timeout, they do not wait."""

from __future__ import annotations

import dataclasses

from etcd_bootstrap.archive.listing import list_backups
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.orders import Orders, ReplaceOrder
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.formats.takeover import Stage
from pulumi_etcd import migrations
from pulumi_etcd.cli import backups
from pulumi_etcd.cli.display import say
from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.cli.ordering import follow, give, unread
from pulumi_etcd.cli.target import Target, fresh, voters

READ_TIMEOUT = 45.0
"""Seconds within which a live agent has read the store three times."""


def pause(target: Target, paused: bool, timeout: float | None) -> None:
    what = "the agents to pause" if paused else "the agents to resume"
    orders = give(target, what, lambda standing: dataclasses.replace(standing, paused=paused))
    published = target.statuses()
    readers = []
    if timeout is not None and fresh(published, target.now()):
        statuses = follow(
            target, orders, timeout, lambda s: not unread(s, orders), enough=READ_TIMEOUT
        )
        readers = [status for status in statuses if status.orders >= orders.serial]
    if not readers:
        say(f"Ordered. The agents of {target.name} obey when they next read the store.")
        return
    if any(status.paused != paused for status in readers):
        raise CommandError("somebody has given the opposite order since")
    members = {*voters(published), *(name for status in readers for name in status.silent)}
    for name in sorted({*members, *unread(statuses, orders)} - {s.name for s in readers}):
        say(f"{name} is silent, and obeys when it next reads the store.")
    print(
        f"{target.name} is paused: etcd runs on, but nothing heals and no backup is taken."
        if paused
        else f"{target.name} is no longer paused."
    )


def backup(target: Target, timeout: float | None) -> None:
    def fulfils_order(candidate: Backup | None) -> bool:
        kind, _, serial = (candidate.label if candidate else "").partition("-")
        return kind == "manual" and serial.isdigit() and int(serial) >= orders.serial

    def verified_backup(statuses: list[Status]) -> Backup | None:
        # The store lists a backup before it is verified. The record notes it only afterwards.
        listed = filter(fulfils_order, list_backups(target.store))
        if migrations.confirm_backups_by_status(statuses):
            return next((b for b in listed if migrations.is_confirmed(b, statuses, earlier)), None)
        record = target.record()
        return next(listed, None) if record and record.backup_taken >= orders.serial else None

    earlier = set() if timeout is None else {stored.key for stored in list_backups(target.store)}
    orders = give(
        target,
        "a backup",
        lambda old: dataclasses.replace(_require_unpaused(old), backup=old.serial),
    )
    if timeout is None:
        say(f"Ordered. The backup's kind will be manual-{orders.serial}.")
        return
    statuses = follow(
        target,
        orders,
        timeout,
        lambda found: bool(verified_backup(found)),
        lambda s: s.backup_error,
    )
    if result := verified_backup(statuses):
        print(backups.name_of(result))


def replace(target: Target, member: str, timeout: float | None) -> None:
    record = target.record()
    if record is None or not record.live:
        raise CommandError(f"{target.name} is forming or being restored: see `pulumi-etcd status`")
    found = next((recorded for recorded in record.members if recorded.name == member), None)
    if found is None:
        names = ", ".join(recorded.name for recorded in record.members)
        raise CommandError(f"there is no member {member}: choose from {names}")
    if record.takeover and record.takeover.stage is Stage.HANDING_OVER:
        raise CommandError("no member is replaced while others take the cluster over")
    if record.voters == (found,):
        raise CommandError(f"{member} alone holds the data: raise size to 3 first")
    if found not in record.voters:
        raise CommandError(f"{member} is joining or leaving already: see `pulumi-etcd status`")
    order = ReplaceOrder(member, found.member_id, found.machine.id)

    def succeeded(statuses: list[Status]) -> bool:
        latest = target.record()
        ids = {voter.member_id for voter in latest.voters} if latest else set()
        serving = {status.member_id for status in statuses if status.serving}
        new = ids - {voter.member_id for voter in record.voters}
        return len(ids) >= len(record.voters) and new <= serving and order.member_id not in ids

    what = f"the replacement of {member}"
    orders = give(
        target, what, lambda old: dataclasses.replace(_require_unpaused(old), replace=order)
    )
    if timeout is None:
        say(f"Ordered. {member} leaves once the others can spare it.")
        return
    follow(target, orders, timeout, succeeded)
    print(f"{member} is replaced, and its successor serves.")


def _require_unpaused(orders: Orders) -> Orders:
    if orders.paused:
        raise CommandError("the agents are paused: run `pulumi-etcd resume` first")
    return orders
