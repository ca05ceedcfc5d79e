"""This member's part in comparing: where its etcd stands, and the hash of its data.

GET /v1/sample/<revision>  a `Sample`, with the hash at that revision unless it is 0
"""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Mapping
from dataclasses import replace

from etcd_bootstrap.agent.own_etcd import Health, OwnEtcd
from etcd_bootstrap.agent.serve.listener import Reply, Route
from etcd_bootstrap.errors import AgentError, EtcdError
from etcd_bootstrap.etcd.client import EtcdStatus
from etcd_bootstrap.etcd.log import Exit
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.agreement import Position, Sample
from etcd_bootstrap.formats.report import Report

PATH = "/v1/sample/"
HASHING = 300.0
"""Seconds that a hash may take. It reads the whole database."""


class Sampler:
    def __init__(self, etcd: OwnEtcd) -> None:
        self._etcd = etcd
        self._position: Position | None = None
        self._started = 0.0
        self._member_id = 0
        self._refusals = 0, 0
        """For each of etcd's last two exits, the peers that contradicted it."""

    def look(self) -> Health:
        """`OwnEtcd.look`, noting the position. That costs an idle member no further call."""
        health, last = self._etcd.look(), self._position
        status = health.status
        if health.serving and last != Position(status.revision, status.applied, status.committed):
            self._position = self._position_after(status)
        return health

    def exited(self, how: Exit) -> None:
        self._refusals = self._refusals[1], how.contradicted_by

    def complete(self, me: Report) -> Report:
        if me.ready or (me.ledger and me.member_id != self._member_id):
            self._refusals, self._member_id = (0, 0), me.member_id
        self._started = (self._started or time.time()) if me.running else 0.0
        return replace(
            me,
            started=self._started,
            position=self._position if me.serving else None,
            contradicted_by=min(self._refusals),
        )

    def sample(self, revision: int) -> Sample:
        client = self._etcd.client
        # After this read it has applied all that any member had when `revision` was chosen.
        if not client.has_quorum():
            raise EtcdError("its member does not serve")
        status = client.status()
        position, found = self._position_after(status), None
        with contextlib.suppress(EtcdError):  # It is compacted, or was never reached here.
            # Asked for the revision of a compaction, etcd answers from memory, or refuses.
            if revision == position.revision:
                found = client.hash(0, HASHING)
            if revision and not (found and found.revision == revision):
                found = client.hash(revision, HASHING)
        return Sample(status.member_id, status.version, position, found)

    def route(self, otherwise: Route) -> Route:
        def answer(path: str, headers: Mapping[str, str]) -> Reply:
            asked = re.fullmatch(PATH + r"(\d{1,18})", path)
            if asked is None:
                return otherwise(path, headers)
            try:
                return Reply(200, documents.dump(self.sample(int(asked[1]))), "application/json")
            except AgentError as error:
                return Reply(503, str(error).encode())

        return answer

    def _position_after(self, earlier: EtcdStatus) -> Position:
        status = self._etcd.client.status()
        return Position(status.revision, earlier.applied, status.committed)
