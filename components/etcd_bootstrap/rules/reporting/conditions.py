"""All that can be the matter with a cluster, as data.

The verdict, `pulumi up`, the health route, the metrics and the history go by the kinds. The texts
are only for people.

Most conditions follow from a status, in `of` below. `describing` raises those that go into
`Status.troubles`. `pulumi_etcd.cli.assessment` adds those that only the command can see: a silent
agent, writes that are not protected, an unreadable store and an order that is still open.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass

from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.formats.words import moment

_RENEW_WITHIN = 30 * 86400


class Kind(enum.Enum):
    """The values are what `status --json` prints, and the keys of `Status.troubles`."""

    NEEDS_OPERATOR = "needs-operator"
    PAUSED = "paused"
    AGENT_SILENT = "agent-silent"
    ALARM = "alarm"
    MEMBERS_DISAGREE = "members-disagree"
    WRONG_DATA = "wrong-data"
    UNPROTECTED = "unprotected"
    BACKUPS_FAIL = "backups-fail"
    LOG_BEHIND = "log-behind"
    COPY_BEHIND = "copy-behind"
    DRILL_FAILED = "drill-failed"
    CLOCKS_DISAGREE = "clocks-disagree"
    RECONCILING_FAILS = "reconciling-fails"
    UNCOMPACTED = "uncompacted"
    NO_ROOM = "no-room"
    SETTINGS_UNREADABLE = "settings-unreadable"
    ORDERS_UNREADABLE = "orders-unreadable"
    STORE_UNREADABLE = "store-unreadable"
    NO_ROUTE = "no-route"
    RESTORE_ORDERED = "restore-ordered"
    CERTIFICATE_EXPIRED = "certificate-expired"
    OTHER = "other"
    """One that only a later release knows."""
    # The rest are `_NOTICES`.
    CERTIFICATE_EXPIRING = "certificate-expiring"
    DAMAGED_BACKUP = "damaged-backup"
    STRAY_BACKUP = "stray-backup"
    CLOCK_CORRECTED = "clock-corrected"
    SLOW = "slow"
    PEER_REFUSED = "peer-refused"
    FORGED_ORDER = "forged-order"
    PRUNED = "pruned"


_NOTICES = {
    *(Kind.CERTIFICATE_EXPIRING, Kind.DAMAGED_BACKUP, Kind.STRAY_BACKUP, Kind.CLOCK_CORRECTED),
    *(Kind.SLOW, Kind.PEER_REFUSED, Kind.FORGED_ORDER, Kind.PRUNED),
}
"""Worth knowing, but the agents cope, and nothing is at risk today."""
_KINDS = {kind.value: kind for kind in Kind}


@dataclass(frozen=True)
class Condition:
    kind: Kind
    text: str
    member: str = ""
    """Whose agent says so. Empty if every agent would say the same."""

    @property
    def needs_action(self) -> bool:
        return self.kind not in _NOTICES

    def __str__(self) -> str:
        return f"{self.member}: {self.text}" if self.member else self.text


PAUSED = Condition(Kind.PAUSED, "the agents are paused, so nothing heals and no backup is taken")


def of(status: Status) -> list[Condition]:
    """All that one agent's status shows."""
    stuck = [Condition(Kind.NEEDS_OPERATOR, status.failure, status.name)] if status.failure else []
    return [*stuck, *_of_the_cluster(status), *_of_the_member(status)]


def sentence(status: Status) -> str:
    """The reason for the agent's step, and then the conditions that it alone can tell of."""
    remarks = (each.text for each in _of_the_member(status) if each.text not in status.sentence)
    return "; ".join([status.sentence, *remarks])


def _of_the_cluster(status: Status) -> Iterator[Condition]:
    if status.paused:
        yield PAUSED
    for alarm in status.alarms:
        yield Condition(Kind.ALARM, f"etcd's {alarm} alarm is on")
    if status.disagreeing:
        names = " and ".join(status.disagreeing)
        yield Condition(Kind.MEMBERS_DISAGREE, f"the data of {names} is in dispute")
    for key in status.damaged_backups:
        yield Condition(Kind.DAMAGED_BACKUP, f"{key} is damaged")
    ends = status.certificates_expire
    if ends and ends - status.time < _RENEW_WITHIN:
        expired = ends <= status.time
        text = f"a certificate or a CA {'expired' if expired else 'expires'} at {moment(ends)}"
        kind = Kind.CERTIFICATE_EXPIRED if expired else Kind.CERTIFICATE_EXPIRING
        yield Condition(kind, f"{text}: run `pulumi up`")


def _of_the_member(status: Status) -> Iterator[Condition]:
    log, copy, proof = status.log, status.copy, status.proof
    drill = proof.reason if proof and proof.failed and status.leader else ""
    causes = (
        (Kind.BACKUPS_FAIL, "backups fail ({})", status.backup_error),
        (Kind.LOG_BEHIND, "the shipped log is behind ({})", log and log.trouble),
        (Kind.COPY_BEHIND, "backups.copy_to is behind ({})", copy and copy.trouble),
        (Kind.DRILL_FAILED, "the last restore drill failed ({})", drill),
        (Kind.CLOCKS_DISAGREE, "{}, so no backup is pruned", status.clock_doubt),
        *((_KINDS.get(kind, Kind.OTHER), "{}", text) for kind, text in status.troubles.items()),
        (Kind.NO_ROUTE, "{}", status.stranded),
    )
    return (Condition(kind, text.format(why), status.name) for kind, text, why in causes if why)
