"""The job that compares this member's revisions with its peers' while etcd is written to."""

from __future__ import annotations

import contextlib
from pathlib import Path

from etcd_bootstrap.agent.observe.sampling import Sampler
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.etcd.files import wal
from etcd_bootstrap.formats.agreement import Divergence, Position
from etcd_bootstrap.rules.model.jobs import CompareRevisions
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import agreement, divergence


class RevisionWatch:
    def __init__(self, sampler: Sampler, log: Path) -> None:
        self._sampler, self._log = sampler, wal.Activity(log)
        self._member_id = self._agreed = 0
        self._compared: Position | None = None
        self._contradicting: dict[int, Position] = {}
        """By member ID. A contradiction is proof, and stays true."""

    def __call__(self, duty: CompareRevisions, _: View) -> Divergence | None:
        if self._member_id != duty.member_id:
            self._member_id, self._agreed, self._contradicting = duty.member_id, 0, {}
        mine = self._sampler.position() if self._log.is_busy() else None
        if mine and mine != self._compared:
            self._compare(duty, mine)
        against = [self._contradicting[id] for id, _ in duty.peers if id in self._contradicting]
        if self._compared and divergence.stands_alone(against, duty.voters):
            return Divergence(duty.member_id, self._agreed, self._compared.revision)
        return None

    def _compare(self, duty: CompareRevisions, mine: Position) -> None:
        """One peer that agrees is enough, and the rest are not asked."""
        for member_id, machine in sorted(duty.peers, key=lambda p: p[0] in self._contradicting):
            with contextlib.suppress(AgentError):
                theirs = self._sampler.ask(machine, 0)
                if theirs.member_id != member_id:
                    continue
                if agreement.contradict(mine, theirs.position):
                    self._contradicting[member_id] = theirs.position
                    continue
                if mine == theirs.position and mine.applied == mine.committed:
                    self._agreed = mine.revision
                break
        self._compared = mine
