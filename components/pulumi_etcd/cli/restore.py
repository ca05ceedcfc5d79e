"""`pulumi-etcd restore`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from etcd_bootstrap.archive import listing, taking
from etcd_bootstrap.archive.plans import Goal, NoPlan
from etcd_bootstrap.errors import AgentError, Damaged, MissingKey
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.etcd.files import replay, snapshot
from etcd_bootstrap.formats import levels
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.encoding import COMPRESSED, PLAIN, Encoding
from etcd_bootstrap.formats.orders import NEWEST, NOTHING, RestoreOrder
from etcd_bootstrap.formats.record import Record
from etcd_bootstrap.formats.settings import Settings
from etcd_bootstrap.formats.status import Restored, Status
from etcd_bootstrap.formats.store_keys import BACKUPS, SETTINGS
from etcd_bootstrap.host import files
from etcd_bootstrap.rules.model.prose import about_restore, duration
from etcd_bootstrap.rules.recovery import undo_copies
from pulumi_etcd.arguments import seed
from pulumi_etcd.cli import backups, history, points, takeover
from pulumi_etcd.cli.display import metered, moment, say
from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.cli.ordering import confirm, follow, give
from pulumi_etcd.cli.target import Target, fresh

_FILE_LABEL = "file"
"""The label of a backup that `--file` uploads."""
_RIVAL_ORDER_AGE = 3600.0
"""Seconds. An order given longer than this before ours belongs to an earlier restore."""


def restore(
    target: Target,
    name: str | None,
    *,
    empty: bool,
    force: bool,
    yes: bool,
    timeout: float | None,
    file: Path | None = None,
    goal: Goal | None = None,
) -> None:
    record = target.record()
    takeover.require_restorable(target, record, force)
    if empty and not force:
        _require_raised_revisions(target, record)
    backup = None if name is None else _verified_backup(target, name, record)
    if file:
        backup, file = _from_file(target, file, record)
    with points.scratch() as made:
        if goal:
            backup, file = points.make(target, goal, made).backup, made
            _require_version(backup, record)
        if backup and file:
            backup = backup.stored_as(_encoding(target, record), file.stat().st_size)
        _order(target, record, backup, file, empty=empty, force=force, yes=yes, timeout=timeout)


def _require_raised_revisions(target: Target, record: Record | None) -> None:
    """Refuse an empty restore that an earlier release's agent would start at revision 1."""
    members = {member.name for member in record.members} if record else set()
    for status in target.statuses():
        if status.format_level < levels.CHECKPOINTS and (status.name in members or not record):
            raise CommandError(
                f"--empty would make revisions go back, as {status.name} runs the agent of an "
                "earlier release: run `pulumi up` first, or add --force to accept that"
            )


def _encoding(target: Target, record: Record | None) -> Encoding:
    """Return how to store a snapshot for the agents: as they do, and encrypted if keys are set.

    With no encoding in the record, they may be of a release that reads only format 1.
    """
    settings = target.load(Settings, SETTINGS)
    recorded = (record.encoding if record else None) or PLAIN
    if settings and settings.backups.key_ids and not recorded.key_id:
        return replace(COMPRESSED, key_id=settings.backups.key_ids[0])
    return recorded


def _order(
    target: Target,
    record: Record | None,
    backup: Backup | None,
    file: Path | None,
    *,
    empty: bool,
    force: bool,
    yes: bool,
    timeout: float | None,
) -> None:
    """Confirm the restore, order it, and wait for it unless `timeout` is None.

    If there is a `file`, it is first uploaded to the store as `backup`.
    """
    began = target.now()
    if backup:
        source = backup.key
    elif empty:
        source = NOTHING
    else:
        source = NEWEST
    latest = _latest_status(target)
    order = RestoreOrder(_generation(target.record(), latest), source, force)
    if source == NEWEST and not force and latest and latest.serving:
        raise CommandError(
            f"{target.name} has a quorum, and so has the newest data. To go back in time, give "
            "--at or --revision, or name one of `pulumi-etcd backups`"
        )
    for line in _consequences(target, order, backup, record):
        say(line)
    if not yes:
        confirm(target)
    if backup and file:
        _upload(target, backup, file)
    if _generation(current := target.record(), _latest_status(target)) != order.generation:
        raise CommandError(_explain_overtaken(target, current.restored if current else None, began))
    orders = give(
        target,
        _describe_order(source),
        lambda standing: replace(standing, restore=order, paused=False),
    )
    if timeout is None:
        say("Ordered. `pulumi-etcd status` shows how it goes.")
        return

    def restarted(statuses: list[Status]) -> list[Status]:
        """Return the statuses that serve a later generation and have read this order."""
        later = (s for s in statuses if s.serving and s.generation > order.generation)
        return [status for status in later if status.orders >= orders.serial]

    def done(statuses: list[Status]) -> bool:
        names = {status.name for status in restarted(statuses)}
        return any(set(status.voters) <= names for status in restarted(statuses))

    restored = restarted(follow(target, orders, timeout, done, lambda s: s.failure))[0].restored
    if restored is None or source not in (NEWEST, restored.source):
        raise CommandError(_explain_overtaken(target, restored, began))
    used = Backup.parse(restored.source)
    print(about_restore(replace(restored, source=backups.described(used)) if used else restored))
    print(_how_to_undo(target, restored, max(order.generation, record.generation if record else 0)))
    print("Restart clients that keep a cache, unless a compaction error makes them fill it again.")


def _describe_order(source: str) -> str:
    known = {NEWEST: "a restore of the newest good data", NOTHING: "a restore with no data"}
    return known.get(source) or f"a restore of {source.removeprefix(BACKUPS)}"


def _explain_overtaken(target: Target, restored: Restored | None, began: float) -> str:
    """Return the message for a cluster that was restored, but not by this order.

    It says who ordered what, and what the cluster did instead.
    """
    orders = [event for event in history.events_of(target) if " ordered a restore " in event.text]
    standing = target.orders().restore
    obeyed = restored and standing and standing.source in (NEWEST, restored.source)
    winners = (
        e
        for e in reversed(orders)
        if restored and e.text.endswith(_describe_order(restored.source))
    )
    winner = next(winners, orders[-1] if orders and obeyed else None)
    if restored is None or winner is None or winner.time < began - _RIVAL_ORDER_AGE:
        return (
            f"{target.name} came back by itself before the order reached it: "
            "see `pulumi-etcd history`, and order again if you still want this"
        )
    rivals = [event for event in orders if event.time >= min(began, winner.time)]
    listed = ""
    for event in rivals:
        won = " (won)" if event is winner else ""
        listed += f"\n  {moment(event.time)}  {event.text}{won}"
    return f"another order was carried out in place of yours:{listed}\n{about_restore(restored)}"


def _how_to_undo(target: Target, restored: Restored, ended: int) -> str:
    """Return a sentence on getting back the data of generation `ended`, which was replaced."""
    copies = undo_copies.copies(listing.list_backups(target.store), ended)
    if copies:
        return f"To go back: {target.command} restore {backups.id_of(copies[-1].key)}"
    if restored.source != NOTHING and not restored.source.startswith(BACKUPS):  # A survivor.
        return "That was the newest data, so there is nothing to go back to."
    return (
        "No member put a copy of the replaced data in the store. What a member still held is on "
        "its disk, as set-aside/TIME/member/snap/db, which `restore --file` takes."
    )


def cancel(target: Target) -> None:
    order, record = target.orders().restore, target.record()
    if order is None or order.generation != _generation(record, _latest_status(target)):
        raise CommandError("no restore is waiting to start")
    if record and record.ending:
        raise CommandError(
            "the restore has begun and cannot be withdrawn, but you can order another"
        )
    give(target, "the restore to be withdrawn", lambda standing: replace(standing, restore=None))
    print("The order is withdrawn. An agent that has just read it may still carry it out.")


def _latest_status(target: Target) -> Status | None:
    """Return the newest recent status, or None.

    Only the newest counts, since a member that died a moment ago still says that it serves.
    """
    statuses = fresh(target.statuses(), target.now())
    return max(statuses, key=lambda status: status.time, default=None)


def _generation(record: Record | None, latest: Status | None) -> int:
    """Return the generation that the agents take to be current.

    If the store has lost the record or was rolled back, the agents go by their own copy, so a
    status may show a later generation than the store's record.
    """
    return max(record.generation if record else 0, latest.generation if latest else 0)


def _verified_backup(target: Target, name: str, record: Record | None) -> Backup:
    """Return the backup of that name, once it is known to be usable.

    The cluster stops for good before the agents read the backup, so it must be checked first.
    """
    backup = backups.named(target, name)
    _require_version(backup, record)
    try:
        with points.scratch() as file:
            files.write_scratch(file, backups.checked(target, backup, "Verifying"))
            _try_out(target, file, record.config.version if record else backup.version)
    except Damaged as error:
        raise CommandError(f"{backups.name_of(backup)} cannot be used, as {error}") from None
    except MissingKey:
        raise
    except (AgentError, OSError) as error:
        # The cluster itself wrote this backup, so go on without the trial: a computer that
        # cannot run etcd must not block a restore during an incident.
        say(f"Warning: only its checksum is verified, since etcd cannot try it here: {error}")
        for _ in backups.checked(target, backup, "Verifying"):
            pass
    return backup


def _try_out(target: Target, file: Path, version: str) -> None:
    with points.scratch() as scratch:
        replay.try_out(points.tools_of(target)(version), file, scratch)


def _require_version(backup: Backup, record: Record | None) -> None:
    running = record.config.version if record else backup.version
    if versions.parse(backup.version).minor > versions.parse(running).minor:
        raise CommandError(f"etcd {running} cannot run on a backup that {backup.version} took")


def _from_file(target: Target, file: Path, record: Record | None) -> tuple[Backup, Path]:
    """Check a `--file`, and return the backup that it will become and its plain snapshot.

    The backup gets generation 0, so the agents restore it only when an order names it.
    """
    settings = None if record else target.load(Settings, SETTINGS)
    declared = settings.etcd if settings else None
    config = record.config if record else declared
    if config is None or (record and not record.generation):
        raise CommandError(f"{target.name} has not been created: give the file as its `seed`")
    try:
        plain = seed.unpacked(file, target.archive.keyring)
    except ValueError as error:
        raise CommandError(f"--file cannot be {file}, as {error}") from None
    if refusal := snapshot.too_new(plain, config.version):
        raise CommandError(f"--file cannot be {file}, as {refusal}")
    try:
        _try_out(target, plain, config.version)
    except Damaged as error:
        raise CommandError(f"--file cannot be {file}, as {error}") from None
    except (AgentError, OSError) as error:
        raise CommandError(
            f"nothing was ordered, since {file} cannot be tried here: {error}"
        ) from None
    return Backup(0, 0, int(target.now()), config.version, _FILE_LABEL, plain.stat().st_size), plain


def _upload(target: Target, backup: Backup, file: Path) -> None:
    taking.put(
        target.archive, backup.key, metered(snapshot.of_database(file), "Uploading", backup.size)
    )


def _consequences(
    target: Target, order: RestoreOrder, backup: Backup | None, record: Record | None
) -> Iterator[str]:
    yield f"Every member of {target.name} will stop. Data that is replaced is copied to the store."
    if backup and backup.label == _FILE_LABEL:
        yield "The cluster restarts with that file's keys, users and roles, and no others."
    elif backup:
        yield f"The cluster restarts from {backups.described(backup)}."
        yield f"Any write after {_when(target, backup.time)} is lost."
    elif order.source == NOTHING:
        yield "The cluster restarts with NO DATA. Its backups stay in the store."
    else:
        yield "The cluster restarts from the newest good data: a surviving disk's or a backup's."
        yield _newest_in_store(target)
    if record and "enable-v2" in record.config.flags:
        yield "Every key of the v2 API is lost."
    if record and not versions.can_bump(record.config.version):
        yield f"etcd {record.config.version} cannot raise revisions: they will go back."
    if order.force:
        yield (
            "--force goes ahead without the members that do not answer. If a majority of them "
            "still runs, there will be two clusters."
        )
    if target.orders().paused:
        yield "This also ends the pause."


def _newest_in_store(target: Target) -> str:
    catalog = target.catalog_with_findings()
    plan = catalog.plan()
    if isinstance(plan, NoPlan):
        return f"The store has nothing to restore: {plan.reason}."
    when = _when(target, plan.end.time)
    reach = f"The store goes as far as revision {plan.end.revision}, from {when}."
    lacking = plan.lacking or catalog.passed_over(plan)
    return f"{reach} It lacks later writes: {lacking}." if lacking else reach


def _when(target: Target, time: float) -> str:
    return f"{moment(time)} ({duration(max(0, target.now() - time))} ago)"
