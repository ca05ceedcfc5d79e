"""What a restore starts from.

If an operator's order names a backup, it is exactly that backup, with no log. If the order says
`nothing`, the cluster starts empty. Otherwise there are two candidates, and the survivor is chosen
if it has everything that the store has:

- The store's newest data: a sound snapshot, and the shipped log that follows it without a gap.
  `Catalog.plan` in `archive/catalog.py` chooses those.
- The best survivor: the stopped member with the highest generation, revision and log index. One
  whose data differed from the majority's, is damaged, or fails to match the checkpoints is passed
  over.

Where the store's plan has a log, one agent first replays it and stores the result as a backup. The
next plan is that backup, and the restore goes on as from any other. If the store damages that
result three times, the snapshot is taken without its log.

If there is no source, or it would lose too much (see `loss.refusal`), the agents wait for an order.
"""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace

from etcd_bootstrap.archive import ownership
from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.archive.plans import Goal, Plan
from etcd_bootstrap.formats.backup import REPLAYED, Backup, tag
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.flaw import Flaw
from etcd_bootstrap.formats.orders import NEWEST, NOTHING
from etcd_bootstrap.formats.point import Point
from etcd_bootstrap.formats.record import Record, Source
from etcd_bootstrap.formats.report import Report
from etcd_bootstrap.rules.model.actions import CheckOwnData, Replay, Step
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.recovery import gathering, survivor_logs

_MAX_DAMAGED_RESULTS = 3
"""Once the store has damaged this many results of a replay,
the snapshot is used without its log."""
_TRIES_EACH = 2
"""After this many failures on one machine, the replay passes to the next."""


@dataclass(frozen=True)
class Choice:
    """The source for a restore, or what must happen before there is one."""

    source: Source | None = None
    """The data to start from. None if there is none, or the order is to start with none."""
    first: Step | None = None
    """A replay or a check that must come before the choice can be made."""
    omission: str = ""
    """Why the store's log goes further than the source does. Empty if it does not."""
    rejected: str = ""
    """Why other data, which seemed at least as new, was not used."""


def choose(view: View, record: Record) -> Choice:
    named = view.restore_order.source if view.restore_order else NEWEST
    if named == NOTHING:
        return Choice()
    archive = catalog(view, record)
    plan = archive.plan(Goal() if named == NEWEST else Goal(key=named))
    if named != NEWEST:
        return Choice(_source_from_key(plan.origin.key) if isinstance(plan, Plan) else None)
    best, rejected = _best_survivor(view, record, archive)
    if best and (not isinstance(plan, Plan) or _has_all_of(_point(view, best), plan)):
        check = _check(view, best, archive)
        return Choice(best, check, archive.obstacle(_point(view, best)), rejected)
    if not isinstance(plan, Plan):
        return Choice(rejected=rejected)
    rejected = "; ".join(filter(None, [rejected, archive.passed_over(plan)]))
    damaged_results = sum(
        b.label == REPLAYED and b.key in archive.damaged
        for b in archive.backups
        if b.generation == plan.end.generation
    )
    if (plan.chunks and damaged_results < _MAX_DAMAGED_RESULTS) or not plan.origin.key:
        return Choice(first=_replay(view, plan, damaged_results))
    omission = "the store damaged each result of its replay" if plan.chunks else plan.lacking
    return Choice(_source_from_key(plan.origin.key), None, omission, rejected)


def catalog(view: View, record: Record) -> Catalog:
    """The store's backups and log, with all the damage that any agent has reported."""
    backups, lineage = view.backups or (), tag(record.lineage)
    with contextlib.suppress(ownership.SeveralClusters):  # Then keep the record's own lineage.
        lineage = ownership.lineage(record, backups)
    flaws = {flaw.key: flaw for report in view.reports for flaw in report.flaws if not flaw.wrong}
    # A chunk is judged by the replay alone, which knows how much of it is good.
    damaged_keys = (key for key in damaged(view, record) if not Chunk.parse(key))
    all_flaws = [flaw for report in view.reports for flaw in report.flaws]
    all_flaws += [Flaw(key, f"{key} is damaged") for key in damaged_keys if key not in flaws]
    return Catalog.of(lineage, record, backups, view.log).with_findings(all_flaws)


def damaged(view: View, record: Record) -> set[str]:
    """The IDs of the sources, and the keys of the chunks, in which bad bytes have been found."""
    return {*record.passed_over, *(id for report in view.reports for id in report.damaged_sources)}


def known(view: View, record: Record) -> list[Source]:
    """Every source that is this cluster's, sound or not. Each shows how far the cluster got."""
    backups = (
        Source(b.generation, b.revision, b.time, b.key) for b in catalog(view, record).backups
    )
    return [*backups, *(source for source, _ in _survivors(view, record))]


def _source_from_key(key: str) -> Source:
    backup = Backup.parse(key)
    assert backup
    return Source(backup.generation, backup.revision, backup.time, key)


def _survivors(view: View, record: Record) -> list[tuple[Source, Report]]:
    """Each member of this cluster that has stopped and offers its data, with its report."""
    found = []
    for report in view.reports:
        disk_state, identity = report.disk_state, report.identity
        if (
            disk_state
            and identity
            and identity.lineage == record.lineage
            and disk_state.revision is not None
        ):
            source = Source(identity.generation, disk_state.revision, report.served_at)
            found.append(
                (replace(source, survivor=report.name, data_id=disk_state.data_id), report)
            )
    return found


def _best_survivor(view: View, record: Record, archive: Catalog) -> tuple[Source | None, str]:
    """Return the sound survivor with the newest data, and why any newer ones were passed over."""

    def rank(pair: tuple[Source, Report]) -> tuple[int, int, int, str]:
        # The index counts too: at the same revision, a longer log may have more leases and users.
        point = _point(view, pair[0])
        return point.generation, point.revision, point.index, pair[0].id

    rejected: list[str] = []
    for source, report in sorted(_survivors(view, record), key=rank, reverse=True):
        found = (flaw.reason for flaw in archive.flaws if flaw.key == source.id)
        reason = _known_to_differ(view, report) or next(found, "")
        if not reason:
            return source, "; ".join(rejected)
        rejected.append(reason.replace(source.id, f"the data of {report.name}"))
    return None, "; ".join(rejected)


def _known_to_differ(view: View, report: Report) -> str:
    """Return a reason if this member's data was found to differ from the majority's, or ""."""
    disagreements = (
        disagreement
        for sender in view.reports
        for disagreement in sender.disagreements
        if disagreement.majority
    )
    outvoted = any(report.member_id in disagreement.members for disagreement in disagreements)
    differs = outvoted or (report.disk_state and report.disk_state.diverged)
    return f"the data of {report.name} differed from the majority's" if differs else ""


def _point(view: View, survivor: Source) -> Point:
    index = survivor_logs.log_of(view, survivor).index
    return Point(survivor.generation, index, survivor.revision, survivor.time)


def _has_all_of(survivor: Point, plan: Plan) -> bool:
    """Whether the survivor has everything that a restore from the store's plan would give."""
    end = plan.end
    if survivor.generation != end.generation:
        return survivor.generation > end.generation
    if survivor.index and end.index:
        longer = survivor.index >= end.index
        # A log's real last revision can be above `end.revision`, so there only the index counts.
        more = survivor.revision > end.revision and not plan.chunks
        return more or (longer and survivor.revision >= end.revision)
    # A log may go on with leases and users after its last revision, so a tie goes to the log.
    return survivor.revision >= end.revision + bool(plan.chunks)


def _check(view: View, survivor: Source, archive: Catalog) -> Step | None:
    """Have the survivor compare its data with the checkpoints.
    None if it has, or there are none."""
    report = next(report for report in view.reports if report.data_id == survivor.data_id)
    checkpoints = tuple(c for c in archive.checkpoints if c.generation == survivor.generation)
    if not (report.needs_check and checkpoints):
        return None
    if report is view.me:
        reason = "comparing my data with the hashes that the cluster recorded"
        return Step(CheckOwnData(survivor.id, checkpoints), "restoring", reason)
    return Step(None, "restoring", f"{report.name} compares its data with the recorded hashes")


def _replay(view: View, plan: Plan, attempt: int) -> Step:
    """Replay the plan's log if this machine is the one to do it,
    and otherwise wait for that one."""
    able = gathering.available(view)
    what = f"the log to revision {plan.end.revision} onto {plan.origin}"
    if not able:
        return Step(None, "waiting", f"no machine is here that could replay {what}")
    next_up = min(able, key=lambda report: (report.replay_failures // _TRIES_EACH, report.name))
    if next_up is view.me:
        return Step(Replay(plan, attempt), "restoring", f"replaying {what}")
    cause = next((f" ({r.name} could not: {r.replay_error})" for r in able if r.replay_error), "")
    return Step(None, "restoring", f"{next_up.name} replays {what}{cause}")
