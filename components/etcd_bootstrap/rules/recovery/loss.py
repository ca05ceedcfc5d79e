"""What a restore would give up, judged by all that is known of how far the cluster got."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats.orders import NOTHING
from etcd_bootstrap.formats.record import Record, Source
from etcd_bootstrap.formats.status import STALE, Reached, furthest
from etcd_bootstrap.rules.model import prose
from etcd_bootstrap.rules.model.view import View


@dataclass(frozen=True)
class Loss:
    revisions: int | None
    """None across a restore, which raises the revision by far more than was written."""
    current: float
    """When the source was last known to be the newest data."""
    span: float
    """From then to the last write that is known."""
    known_until: float
    """Of what was written after this, nothing is known."""
    furthest: Reached
    """How far the cluster is known to have got, and until when it stayed there."""

    def __str__(self) -> str:
        unknown = f"what was written after {prose.moment(self.known_until)} is unknown"
        if self.revisions == 0:
            return f"lacks no write that is known, though {unknown}"
        counted = f"{self.revisions} revision{'s' * (self.revisions != 1)}"
        what = "all that was written" if self.revisions is None else counted
        return f"lacks {what} in {prose.duration(self.span)}, and {unknown}"


def position(record: Record, source: Source) -> tuple[int, int]:
    """The data that a generation was restored from is that generation's first."""
    if _began_with(record, source):
        return record.generation, _first_revision(record)
    return source.generation, source.revision


def _began_with(record: Record, source: Source) -> bool:
    restored = record.restored
    keys = (restored.source, restored.start and restored.start.key) if restored else ()
    return bool(source.key) and source.key in keys


def _first_revision(record: Record) -> int:
    """Of a generation that a restore began. Some restores cannot raise it to the floor."""
    assert record.restored
    if record.restored.start:
        return record.restored.start.revision
    raised = record.restored.source != NOTHING and versions.can_bump(record.config.version)
    return record.floor if raised else 0


def signs(view: View, record: Record, sources: Iterable[Source]) -> list[Reached]:
    """Every sign of how far the cluster got. The name of a damaged object is one."""
    found = [sign for sign in map(furthest, view.statuses or ()) if sign]
    found += [_sign(view, record, source) for source in sources]
    found += [Reached(one.generation, one.revision, one.time, one.time) for one in view.log]
    if record.restored:
        when = record.restored.time
        found.append(Reached(record.generation, _first_revision(record), when, when))
    return [sign for sign in found if sign.generation <= record.generation]


def of(view: View, record: Record, source: Source, known: Iterable[Source]) -> Loss:
    own = _sign(view, record, source)
    every = [own, *signs(view, record, known)]
    last = max(every, key=lambda sign: (sign.generation, sign.revision, -sign.time))
    here = [m for m in every if (m.generation, m.revision) == (own.generation, own.revision)]
    current = max(sign.seen for sign in here)
    revisions = last.revision - own.revision if last.generation == own.generation else None
    span = 0.0 if last in here else max(0.0, last.time - current)
    stayed = max(
        s.seen for s in every if (s.generation, s.revision) == (last.generation, last.revision)
    )
    return Loss(
        revisions, current, span, max(sign.seen for sign in every), replace(last, seen=stayed)
    )


def _sign(view: View, record: Record, source: Source) -> Reached:
    when = source.time
    if record.restored and _began_with(record, source):
        when = record.restored.time
    # After a reboot a survivor goes by its files' times, and an etcd that starts touches them.
    for status in view.statuses or ():
        served = furthest(status) if status.name == source.survivor else None
        if served:
            when = min(when, served.seen + min(STALE, view.settings.max_loss / 2))
    return Reached(*position(record, source), when, when)


def refusal(view: View, record: Record, source: Source, known: Iterable[Source]) -> str:
    """Why the agents may not choose this source by themselves, or nothing."""
    loss, limit = of(view, record, source, known), view.settings.max_loss
    what = f"the newest good data is {source}, which {loss}"
    if loss.span > limit:
        return f"{what}; recovery.max_loss is {prose.duration(limit)}"
    age = view.now - loss.known_until
    if age > view.settings.recovery.max_backup_age:
        return f"{what}; the last news of the cluster is {prose.duration(age)} old"
    return ""
