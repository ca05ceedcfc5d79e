"""This member's part in comparing: where its etcd stands, and the hash of its data.

GET /v1/sample/<revision>                   a `Sample`, with the hash at that revision unless 0
GET /v1/sample/<revision>?contents          with the digests of the leases and users too
GET /v1/sample/<revision>/file[?contents]   with the hash of `etcd.files.hashing`, not etcd's
GET /v1/sample/0?written=<after>-<through>  one with a digest of what those revisions wrote
"""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from etcd_bootstrap.agent.instructions import InstructionSource
from etcd_bootstrap.agent.observe import hash_lock
from etcd_bootstrap.agent.own_etcd import Health, OwnEtcd
from etcd_bootstrap.agent.serve.listener import Reply, Route
from etcd_bootstrap.agent.serve.peers import Peer
from etcd_bootstrap.errors import AgentError, EtcdError
from etcd_bootstrap.etcd.client import EtcdStatus
from etcd_bootstrap.etcd.files import contents, hashing
from etcd_bootstrap.etcd.log import Exit
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.agreement import Hash, Position, Sample
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.report import Report
from etcd_bootstrap.host import files

PATH = "/v1/sample/"
HASHING = 300.0
"""Seconds that a hash may take. It reads the whole database."""
_QUICK_ANSWER = 2.0
_COMMIT_TRIES = 100
_MOST_PEERS = 8
"""Roughly how many idle connections to peers are kept."""
_SAMPLE_PATH = re.compile(
    PATH + r"(\d{1,18})(/file)?(?:\?written=(\d{1,18})-(\d{1,18})|\?(contents))?"
)


class Sampler:
    def __init__(self, etcd: OwnEtcd, source: InstructionSource, database: Path) -> None:
        self._etcd, self._source, self._database = etcd, source, database
        self._peers: dict[Machine, Peer] = {}
        """Idle connections, kept because some questions are asked several times a second."""
        self.hash_lock = hash_lock.HashLock(self._get)
        self.contradictions = 0
        """How often the hashes that are compared before a snapshot have differed."""
        self._shortest_lease = 0
        self._position: Position | None = None
        self._started = 0.0
        self._member_id = 0
        self._refusals = 0, 0
        """For each of etcd's last two exits, how many peers had a different hash."""

    def look(self) -> Health:
        """Return `OwnEtcd.look`, and note the position, which costs an idle member no call."""
        health, last = self._etcd.look(), self._position
        status = health.status
        if health.serving and last != Position(status.revision, status.applied, status.committed):
            self._position = self._position_after(status)
        return health

    def exited(self, how: Exit) -> None:
        self._refusals = self._refusals[1], how.contradicted_by

    def complete(self, me: Report) -> Report:
        if me.ready or (me.disk_state and me.member_id != self._member_id):
            self._refusals, self._member_id = (0, 0), me.member_id
        self._started = (self._started or time.time()) if me.running else 0.0
        self._shortest_lease = contents.shortest_lease(
            me.identity.config.flags if me.identity else {}
        )
        return replace(
            me,
            started=self._started,
            position=self._position if me.serving else None,
            contradicted_by=min(self._refusals),
        )

    def sample(self, revision: int, with_contents: bool = False, from_file: bool = False) -> Sample:
        """Return this member's position, with its hash at `revision` unless that is 0."""
        client = self._etcd.client
        if revision:
            files.warm(self._database)  # A hash reads the pages out of order.
        # After this linearizable read, etcd has all that any member had when `revision` was chosen.
        if not client.has_quorum():
            raise EtcdError("its member does not serve")
        status = client.status()
        position = self._position_after(status)
        leases, users = "", ""
        with contextlib.suppress(AgentError, OSError):
            if with_contents:
                held = contents.read(self._database)
                leases, users = held.lease_digest(self._shortest_lease), held.users
        found = None
        if revision and from_file:
            found = self._hash_from_file(revision) if revision <= position.revision else None
        elif revision:
            found = self._hash(revision, newest=revision == position.revision)
        return Sample(status.member_id, status.version, position, found, leases, users)

    def _hash(self, revision: int, newest: bool) -> Hash | None:
        """Return the hash at that revision, or None if it is compacted or not reached here."""
        client, found = self._etcd.client, None
        with self.hash_lock.held(), contextlib.suppress(EtcdError):
            # Ask for the newest revision as 0. If it is named and etcd has compacted at it, etcd
            # answers from memory or refuses.
            if newest:
                found = client.hash(0, HASHING)
            if not (found and found.revision == revision):
                found = client.hash(revision, HASHING)
        return found

    def _hash_from_file(self, revision: int) -> Hash | None:
        with self.hash_lock.held():
            return hashing.of_running(self._database, revision, self._etcd.client.snapshot())

    def contents_from(self, revision: int) -> contents.Contents:
        """Wait until the database's file has that revision, and return its contents."""
        self._await_file(revision)
        return contents.read(self._database)

    def recent(self, after: int, through: int) -> Sample:
        """Return a sample with a digest of what those revisions wrote, if this member has them."""
        status = self._etcd.client.status()
        sample = Sample(status.member_id, status.version, self._position_after(status))
        if after < through <= sample.position.revision:
            self._await_file(through)
            return replace(sample, written=contents.recent_digest(self._database, after, through))
        return sample

    def ask(
        self, machine: Machine, revision: int, with_contents: bool = False, from_file: bool = False
    ) -> Sample:
        """Return another member's `sample`."""
        path = (
            f"{PATH}{revision}{'/file' if from_file else ''}{'?contents' if with_contents else ''}"
        )
        timeout = HASHING if revision else _QUICK_ANSWER
        return documents.load(Sample, self._get(machine, path, timeout))

    def ask_recent(self, machine: Machine, after: int, through: int) -> Sample:
        """Return another member's `recent`."""
        return documents.load(Sample, self._get(machine, f"{PATH}0?written={after}-{through}"))

    def route(self, otherwise: Route) -> Route:
        def answer(path: str, headers: Mapping[str, str]) -> Reply:
            if path == hash_lock.PATH:
                return Reply(200, self.hash_lock.answer())
            asked = _SAMPLE_PATH.fullmatch(path)
            if asked is None:
                return otherwise(path, headers)
            revision, from_file, after, through, with_contents = asked.groups()
            try:
                if after:
                    found = self.recent(int(after), int(through))
                else:
                    found = self.sample(int(revision), bool(with_contents), bool(from_file))
                return Reply(200, documents.dump(found), "application/json")
            except (AgentError, OSError) as error:
                return Reply(503, str(error).encode())

        return answer

    def _get(self, machine: Machine, path: str, timeout: float = _QUICK_ANSWER) -> bytes:
        assert self._source.contexts
        peer = self._peers.pop(machine, None) or Peer(machine)
        answer = peer.get(self._source.contexts, path, timeout)
        self._peers = {**dict(list(self._peers.items())[-_MOST_PEERS:]), machine: peer}
        return answer

    def _await_file(self, revision: int) -> None:
        """Wait until the database's file has that revision. etcd commits ten times a second."""
        for _ in range(_COMMIT_TRIES):
            if contents.revision(self._database) >= revision:
                return
            time.sleep(0.025)
        raise EtcdError(f"revision {revision} has not reached the database's file")

    def _position_after(self, earlier: EtcdStatus) -> Position:
        status = self._etcd.client.status()
        return Position(status.revision, earlier.applied, status.committed)
