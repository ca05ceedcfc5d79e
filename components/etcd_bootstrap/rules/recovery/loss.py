"""What a restore would give up, judged by all that is known of how far the cluster got."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.orders import NOTHING
from etcd_bootstrap.formats.record import Record, Source
from etcd_bootstrap.formats.status import STALE, Reached, furthest
from etcd_bootstrap.rules.model import prose
from etcd_bootstrap.rules.model.view import View


@dataclass(frozen=True)
class Loss:
    """The writes that a restore from one source would lose."""

    revisions: int | None
    """How many revisions are known to be lost. None if the source is of an earlier generation,
    since a restore raises the revision by far more than was written."""
    current: float
    """When the source was last known to be the newest data, or 0 if nothing shows that."""
    span: float
    """Seconds from `current` to the last write that is known, or 0 if there is no `current`."""
    known_until: float
    """Nothing is known of writes after this time."""
    furthest: Reached
    """How far the cluster is known to have got, and until when it stayed there."""

    def __str__(self) -> str:
        unknown = f"what was written after {prose.moment(self.known_until)} is unknown"
        if self.revisions == 0:
            return f"lacks no write that is known, though {unknown}"
        if self.revisions is None:
            what = "all that was written"
        else:
            what = prose.count(self.revisions, "revision")
        span = prose.duration(self.span) if self.current else "an unknown time"
        return f"lacks {what} in {span}, and {unknown}"


def position(record: Record, source: Source) -> tuple[int, int]:
    """The generation and revision at which the source's data stands.

    The backup that this generation was restored from counts as this generation's first data.
    """
    if _began_with(record, source):
        return record.generation, _first_revision(record)
    return source.generation, source.revision


def _began_with(record: Record, source: Source) -> bool:
    """Whether the current generation was restored from this source."""
    restored = record.restored
    keys = (restored.source, restored.start and restored.start.key) if restored else ()
    # A survivor's copy is recorded by its plain key.
    backup = Backup.parse(source.key)
    return backup is not None and (backup.key in keys or backup.plain_key in keys)


def _first_revision(record: Record) -> int:
    """The revision at which a restored generation began. Some restores cannot reach the floor."""
    assert record.restored
    if record.restored.start:
        return record.restored.start.revision
    raised = record.restored.source != NOTHING and versions.can_bump(record.config.version)
    return record.floor if raised else 0


def signs(view: View, record: Record, sources: Iterable[Source]) -> list[Reached]:
    """All the evidence of how far the cluster got: statuses, sources, the log and the last restore.

    A damaged object counts too, since its name still shows a revision.
    """
    found = [sign for sign in map(furthest, view.statuses or ()) if sign]
    found += [_sign(view, record, source) for source in sources]
    found += [Reached(item.generation, item.revision, item.time, item.time) for item in view.log]
    if record.restored:
        when = record.restored.time
        found.append(Reached(record.generation, _first_revision(record), when, when))
    return [sign for sign in found if sign.generation <= record.generation]


def of(view: View, record: Record, source: Source, known: Sequence[Source]) -> Loss:
    """Work out what a restore from `source` would lose. `known` has every source, sound or not."""
    own = _sign(view, record, source)
    all_signs = [own, *signs(view, record, known)]
    last = max(all_signs, key=lambda sign: (sign.generation, sign.revision, -sign.time))
    revisions = last.revision - own.revision if last.generation == own.generation else None
    if revisions != 0 and _is_undated(view, source):
        # Its own time may be too late. But it has every write that a sign no further on shows.
        dated = signs(view, record, (other for other in known if not _is_undated(view, other)))
        current = max((sign.seen for sign in dated if _place(sign) <= _place(own)), default=0.0)
    else:
        current = max(sign.seen for sign in all_signs if _place(sign) == _place(own))
    span = max(0.0, _last_write(all_signs, own) - current) if current else 0.0
    last_seen = max(sign.seen for sign in all_signs if _place(sign) == _place(last))
    return Loss(
        revisions,
        current,
        span,
        max(sign.seen for sign in all_signs),
        replace(last, seen=last_seen),
    )


def _place(sign: Reached) -> tuple[int, int]:
    return sign.generation, sign.revision


def _last_write(signs: Iterable[Reached], after: Reached) -> float:
    """When the last of the revisions beyond `after` was written, or 0 if none is known.

    Each revision counts with its earliest sign. The highest may be dated too early, by a survivor
    whose status was old, so the lower ones count as well.
    """
    written: dict[tuple[int, int], float] = {}
    for sign in signs:
        place = _place(sign)
        if place > _place(after):
            written[place] = min(written.get(place, sign.time), sign.time)
    return max(written.values(), default=0.0)


def _sign(view: View, record: Record, source: Source) -> Reached:
    """How far this source shows the cluster to have got, and when."""
    when = source.time
    if record.restored and _began_with(record, source):
        when = record.restored.time
    # After a reboot a survivor's time comes from its files, which a starting etcd touches. So it
    # may be too late, and is capped by when the survivor's status last showed it serving.
    served = _served(view, source)
    if served:
        when = min(when, served.seen + min(STALE, view.settings.max_loss / 2))
    return Reached(*position(record, source), when, when)


def _served(view: View, source: Source) -> Reached | None:
    """When this survivor's status last showed it serving, and at which revision."""
    return next((furthest(s) for s in view.statuses or () if s.name == source.survivor), None)


def _is_undated(view: View, source: Source) -> bool:
    """Whether this is a survivor that no status in the store shows to have served."""
    return bool(source.survivor) and view.statuses is not None and not _served(view, source)


def refusal(view: View, source: Source, loss: Loss) -> str:
    """Return why a restore from this source needs an operator's order, or ""."""
    limit = view.settings.max_loss
    what = f"the newest good data is {source}, which {loss}"
    if loss.span > limit or (loss.revisions != 0 and not loss.current):
        return f"{what}; recovery.max_loss is {prose.duration(limit)}"
    age = view.now - loss.known_until
    if age > view.settings.recovery.max_backup_age:
        return f"{what}; the last news of the cluster is {prose.duration(age)} old"
    return ""
