"""The job that compares what this member has just written with what its peers have."""

from __future__ import annotations

import contextlib
from pathlib import Path

from etcd_bootstrap.agent.observe.sampling import Sampler
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.etcd.files import contents, wal
from etcd_bootstrap.formats.agreement import Divergence, Sample
from etcd_bootstrap.rules.model.jobs import CompareRevisions
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.upkeep import divergence

_MOST_REVISIONS = 5000
"""The most revisions that are compared at once. Earlier ones are left to `comparing`."""


class RevisionWatch:
    def __init__(self, sampler: Sampler, log: Path, database: Path) -> None:
        self._sampler, self._log, self._database = sampler, wal.Activity(log), database
        self._member_id = self._agreed = 0
        self._compared: Sample | None = None
        self._found: Divergence | None = None

    def __call__(self, duty: CompareRevisions, _: View) -> Divergence | None:
        if self._member_id != duty.member_id:
            self._member_id, self._agreed = duty.member_id, contents.revision(self._database)
            self._found = None
        if self._found is None and self._log.is_busy():
            through = contents.revision(self._database)
            after = max(self._agreed, through - _MOST_REVISIONS, contents.compacted(self._database))
            mine = self._sampler.recent(after, through)
            if mine != self._compared:
                self._compare(duty, mine, after, through)
        return self._found

    def _compare(self, duty: CompareRevisions, mine: Sample, after: int, through: int) -> None:
        """Compare with each peer in turn, and stop at the first that agrees."""
        against = []
        for member_id, machine in duty.peers:
            with contextlib.suppress(AgentError):
                theirs = self._sampler.ask_recent(machine, after, through)
                if theirs.member_id != member_id:
                    continue
                if divergence.differ(mine, theirs):
                    against.append(theirs)
                elif theirs.written == mine.written:
                    self._compared = mine
                    if mine.written:
                        self._agreed = through
                    return
        if divergence.stands_alone(against, duty.voters):
            self._found = Divergence(duty.member_id, self._agreed, mine.position.revision)
