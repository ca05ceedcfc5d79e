"""A member whose data diverges from a majority's stops at once, before clients build on its data.

Before etcd 3.7 an ordinary transaction can cause that, as `etcd.files.transactions` explains. What
the member's clients wrote afterwards is only in its own database, so the store gets a copy of that.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from etcd_bootstrap.etcd import versions
from etcd_bootstrap.formats.agreement import Divergence, Sample
from etcd_bootstrap.formats.store_keys import SET_ASIDE
from etcd_bootstrap.rules.model import prose, quorum
from etcd_bootstrap.rules.model.actions import (
    Fence,
    Start,
    Step,
    StopDiverged,
    StoreDivergedData,
    wait,
)
from etcd_bootstrap.rules.model.jobs import CompareRevisions
from etcd_bootstrap.rules.model.view import StoreState, View
from etcd_bootstrap.rules.upkeep import agreement, encoding

_CAUSE = "my data differs from the majority's"
_MAX_UPLOAD_TRIES = 3


def watch(view: View) -> CompareRevisions | None:
    """Keep comparing revisions with the peers, if this etcd can diverge and has two or more."""
    me, record = view.me, view.record
    if not (me.serving and me.identity and record and len(record.voters) > 2):
        return None
    if not versions.can_diverge(me.identity.config.version):
        return None
    peers = tuple((s.member_id, s.machine) for s in record.voters if s.member_id != me.member_id)
    return CompareRevisions(me.member_id, len(record.voters), peers)


def differ(one: Sample, other: Sample) -> bool:
    """Whether two members' samples show different data.

    Revision numbers can become equal again after a divergence, so what was written is compared too.
    """
    writes_differ = bool(one.written and other.written) and one.written != other.written
    return writes_differ or agreement.contradict(one.position, other.position)


def stands_alone(differing: Sequence[Sample], voters: int) -> bool:
    """Whether the peers that differ from a member are a majority, and agree with each other."""
    peers_agree = not any(differ(*pair) for pair in itertools.combinations(differing, 2))
    return peers_agree and quorum.majority(len(differing), voters)


def stop_if_diverged(view: View) -> Step | None:
    """Stop a diverged member if a majority serves without it, and then upload its database."""
    me, record, found = view.me, view.record, view.job(CompareRevisions).result
    noted = me.disk_state.diverged if me.disk_state else None
    if noted and is_to_be_copied(view, noted):
        key = f"{SET_ASIDE}{me.name}_{noted.member_id:016x}{encoding.in_force(view).ending('db')}"
        return Step(StoreDivergedData(key), "rejoining", f"{_CAUSE}, so I copy it to the store")
    if not (found and found.member_id == me.member_id and me.running and record):
        return None
    others = sum(
        view.serves(member) for member in record.voters if member.member_id != me.member_id
    )
    if quorum.majority(others, len(record.voters)):
        return Step(StopDiverged(found), "stopping", _CAUSE)
    return None


def is_to_be_copied(view: View, noted: Divergence) -> bool:
    """Whether the diverged database has yet to be uploaded, and that is still worth trying."""
    return (
        view.store is not StoreState.NONE
        and not noted.copy
        and view.failures(StoreDivergedData) < _MAX_UPLOAD_TRIES
    )


def instead_of_starting(view: View, step: Step | None) -> Step | None:
    """Return `step`, unless it would start etcd on diverged data,
    or act before that is uploaded."""
    disk_state, identity = view.me.disk_state, view.me.identity
    if not (step and disk_state and disk_state.diverged and identity):
        return step
    if view.record and view.record.ending:
        fence = Step(Fence(identity.generation), "stopping", view.record.ending.reason)
        return fence if isinstance(step.action, Start) else step
    if isinstance(step.action, Start) or is_to_be_copied(view, disk_state.diverged):
        advice = prose.how_to_order(view)
        rejoin = f"I rejoin once the others have removed my member; if they cannot, {advice}"
        return wait(f"{_CAUSE}, so I serve no clients. {rejoin}")
    return step
