"""The report of a restore: where its data came from, and what is lost."""

from __future__ import annotations

from dataclasses import replace

from etcd_bootstrap.formats.orders import NEWEST, NOTHING
from etcd_bootstrap.formats.record import Record, RecordedMember
from etcd_bootstrap.formats.status import Restored
from etcd_bootstrap.rules.model import quorum
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.recovery import survivor_logs
from etcd_bootstrap.rules.recovery.loss import Loss
from etcd_bootstrap.rules.recovery.sources import Choice


def draft(view: View, record: Record, choice: Choice, loss: Loss | None) -> Restored:
    """Make the restore's report, without its `start`, which depends on the start plan."""
    source, log = choice.source, survivor_logs.log_of(view, choice.source)
    report = Restored(
        view.now,
        str(source or NOTHING),
        source.time if source else 0.0,
        log.uncommitted,
        log.omission or choice.omission,
        rejected=choice.rejected,
        v2_lost="enable-v2" in record.config.flags,
    )
    if loss is None:
        return report
    newest = view.restore_order is None or view.restore_order.source == NEWEST
    whole_logs = sum(_gave_all(view, member) for member in record.voters)
    from_traces = record.ending is not None and record.ending.from_traces
    voters_known = record.voters == record.members and not (from_traces or view.guests)
    majority_gave_all = voters_known and quorum.majority(whole_logs, len(record.voters))
    nothing_left_out = not (loss.revisions or report.omission or choice.rejected)
    return replace(
        report,
        data_time=loss.current,
        lost_revisions=loss.revisions,
        lost_seconds=loss.span,
        known_until=loss.known_until,
        ended=loss.furthest,
        complete=newest and majority_gave_all and nothing_left_out,
    )


def _gave_all(view: View, member: RecordedMember) -> bool:
    """Whether this member offered its whole log to the restore.

    If a majority did, nothing is lost unseen: any majority has every acknowledged write in one of
    its logs.
    """
    report = view.report_of(member)
    log = report.disk_state.log if report and report.disk_state and not report.rolled_back else None
    return (
        log is not None
        and not log.omission
        and report is not None
        and report.member_id == member.member_id
    )
