"""This member's part in comparing: where its etcd stands, and the hash of its data.

GET /v1/sample/<revision>  a `Sample`, with the hash at that revision unless it is 0
"""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from etcd_bootstrap.agent.instructions import InstructionSource
from etcd_bootstrap.agent.own_etcd import Health, OwnEtcd
from etcd_bootstrap.agent.serve.listener import Reply, Route
from etcd_bootstrap.agent.serve.peers import Peer
from etcd_bootstrap.errors import AgentError, EtcdError
from etcd_bootstrap.etcd.client import EtcdStatus
from etcd_bootstrap.etcd.files import contents
from etcd_bootstrap.etcd.log import Exit
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.agreement import Position, Sample
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.report import Report

PATH = "/v1/sample/"
HASHING = 300.0
"""Seconds that a hash may take. It reads the whole database."""
_COMMIT_TRIES, _MOST_PEERS = 100, 8


class Sampler:
    def __init__(self, etcd: OwnEtcd, source: InstructionSource, database: Path) -> None:
        self._etcd, self._source, self._database = etcd, source, database
        self._peers: dict[Machine, Peer] = {}
        """Connections that are free, kept for questions that come several times a second."""
        self._shortest_lease = 0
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
        self._shortest_lease = contents.shortest_lease(me.claim.config.flags if me.claim else {})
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
        position, found, digests = self._position_after(status), None, ("", "")
        with contextlib.suppress(AgentError, OSError):
            if revision:
                held = contents.read(self._database)
                digests = held.lease_digest(self._shortest_lease), held.users
        with contextlib.suppress(EtcdError):  # It is compacted, or was never reached here.
            # Asked for the revision of a compaction, etcd answers from memory, or refuses.
            if revision == position.revision:
                found = client.hash(0, HASHING)
            if revision and not (found and found.revision == revision):
                found = client.hash(revision, HASHING)
        return Sample(status.member_id, status.version, position, found, *digests)

    def position(self) -> Position:
        return self._position_after(self._etcd.client.status())

    def contents_from(self, revision: int) -> contents.Contents:
        """Of the database, once that revision has reached the file, which takes a moment."""
        for _ in range(_COMMIT_TRIES):
            held = contents.read(self._database)
            if held.revision >= revision:
                return held
            time.sleep(0.05)
        raise EtcdError(f"revision {revision} has not reached the database's file")

    def ask(self, machine: Machine, revision: int) -> Sample:
        """Another member's `sample`."""
        assert self._source.contexts
        peer = self._peers.pop(machine, None) or Peer(machine)
        answer = peer.get(self._source.contexts, f"{PATH}{revision}", HASHING if revision else 2.0)
        self._peers = {**dict(list(self._peers.items())[-_MOST_PEERS:]), machine: peer}
        return documents.load(Sample, answer)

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
