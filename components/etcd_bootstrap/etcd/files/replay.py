"""Applies entries of etcd's log to a copy of a database, by having etcd do it.

The copy is restored as one of two members, and this module plays the other one, as the leader.
The replaying etcd therefore never leads, and so never expires a lease. It listens only on Unix
sockets in a folder of its own. On a machine it runs as etcd's user, since it parses all the stored
data and needs none of root's rights.
"""

from __future__ import annotations

import contextlib
import hashlib
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, TypeVar

from etcd_bootstrap.errors import Damaged, EtcdError
from etcd_bootstrap.etcd import log, versions
from etcd_bootstrap.etcd.files import contents, hashing, snapshot
from etcd_bootstrap.etcd.files.requests import changes_data
from etcd_bootstrap.etcd.files.wal import Entry
from etcd_bootstrap.formats.agreement import Hash
from etcd_bootstrap.host import files, programs
from etcd_bootstrap.net.grpc.protobuf import Table, encode, varint

T = TypeVar("T")

_MESSAGE: Table = {
    "type": (1, int),
    "to": (2, int),
    "from": (3, int),
    "term": (4, int),
    "logTerm": (5, int),
    "index": (6, int),
    "commit": (8, int),
}
"""A raft message, without its entries.

Those are field 7, and each has its term, index and request as fields 2, 3 and 4.
"""
_APPEND = 3
"""The type of a raft message that appends entries."""
_REVISION = re.compile(rb"^etcd_debugging_mvcc_current_revision (\S+)", re.MULTILINE)

# In a unix:// URL, etcd takes each of these for the name of a socket in its working directory.
_PEER, _LEADER, _CLIENT, _METRICS = (f"127.0.0.1:{port}" for port in (1, 2, 3, 4))
_MEMBERS = f"replayer=unix://{_PEER},leader=unix://{_LEADER}"
_TOKEN = "replay"
_RESTORED_END = (2, 1)
"""The index and term at which a restored log ends: it has one entry for each of the two members."""
_TERM = 2
"""The term in which this module leads."""
BATCH_BYTES = 4 << 20
BATCH_ENTRIES = 5000
_BASE_TIMEOUT = 120.0
"""Seconds that etcd has to start or to apply a batch, on an empty database."""
_BYTES_PER_SECOND = 2 << 20
"""That timeout grows by a second for every so many bytes of database."""
_owner: tuple[int, int] | None = None


class Crashed(EtcdError):
    """The replaying etcd exited by itself, and its log shows no fault of the machine."""


def run_as(owner: tuple[int, int] | None) -> None:
    """Run the etcd of every later replay as this user and group, or for None as this process's."""
    global _owner
    _owner = owner


def replay(tools: Path, database: Path, entries: Iterable[Entry], target: Path) -> None:
    """Apply the entries to a copy of `database`, and put the result at `target`.

    `entries` must start right after the database's consistent index and have no gap. They may end
    at any point.
    """
    with replaying(tools, database, target, snapshot.has_hash(database)) as replayer:
        replayer.send(entry.data for entry in entries if changes_data(entry))
        replayer.keep()


def empty_database(tools: Path, target: Path) -> None:
    """Make an empty database at `target`, with no hash at its end."""
    with replaying(tools, None, target) as replayer:
        replayer.send([b""])
        replayer.keep()


def try_out(tools: Path, database: Path, scratch: Path) -> int:
    """Check a database's pages, start etcd on a copy as a member would, and return its revision."""
    snapshot.revision(tools, database)
    with replaying(tools, database, scratch, snapshot.has_hash(database)) as replayer:
        replayer.send([b""])
        return replayer.revision()


@contextlib.contextmanager
def replaying(
    tools: Path, database: Path | None, target: Path, has_hash: bool = False, bump: int = 0
) -> Iterator[Replayer]:
    """Start etcd on a copy of `database`, or for None on an empty one, and yield its `Replayer`.

    `tools` must be of the minor version that wrote the entries. `database` is no longer read once
    the block has begun. Nothing is left behind but what `Replayer.keep` puts at `target`.
    """
    discard(target)
    folder = _work_folder(target)
    folder.mkdir(mode=0o700)
    try:
        if database:
            snapshot.restore(
                tools,
                database,
                folder / "data",
                name="replayer",
                peer_url=f"unix://{_PEER}",
                initial_cluster=_MEMBERS,
                token=_TOKEN,
                bump=bump,
                has_hash=has_hash,
            )
        # The sockets are not under TMPDIR or beside the data, since a socket's path is limited to
        # about 100 bytes. Nor is etcd's output, or it could not say that the data's disk is full.
        with (
            tempfile.TemporaryDirectory(prefix="etcd-replay-", dir="/tmp") as sockets,
            tempfile.TemporaryFile(dir=sockets) as output,
        ):
            command = _command(tools, folder.absolute())
            if _owner:
                files.give_to(folder, _owner)
                files.give_to(Path(sockets), _owner)
            with programs.child_process(command, Path(sockets), output, _owner) as process:
                replayer = Replayer(tools.name, folder, Path(sockets), process, output, target)
                replayer.revision()
                yield replayer
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def discard(target: Path) -> None:
    """Delete what a replay made, or left behind in a crash."""
    target.unlink(missing_ok=True)
    shutil.rmtree(_work_folder(target), ignore_errors=True)


def _work_folder(target: Path) -> Path:
    return target.with_name(f".{target.name}{files.PARTIAL}")


def _command(tools: Path, folder: Path) -> list[str]:
    experimental = "experimental-" if versions.minor(tools.name) < (3, 6) else ""
    flags = {
        "name": "replayer",
        "data-dir": folder / "data",
        "listen-peer-urls": f"unix://{_PEER}",
        "initial-advertise-peer-urls": f"unix://{_PEER}",
        "listen-client-urls": f"unix://{_CLIENT}",
        "advertise-client-urls": f"unix://{_CLIENT}",
        "listen-metrics-urls": f"unix://{_METRICS}",
        "initial-cluster": _MEMBERS,
        "initial-cluster-token": _TOKEN,
        "pre-vote": "true",
        # etcd lengthens a lease to at least 1.5 election timeouts. This one is so short that no
        # lease changes.
        "election-timeout": 500,
        "quota-backend-bytes": -1,
        "snapshot-count": 1,
        # With the default small batches, compaction falls ever further behind and the database
        # grows.
        f"{experimental}compaction-batch-limit": 100_000,
        "logger": "zap",
        "log-outputs": "stderr",
        "log-level": "error",
    }
    return [str(tools.absolute() / "etcd"), *(f"--{k}={v}" for k, v in flags.items())]


def _batches(requests: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for request in requests:
        batch.append(request)
        size += len(request)
        if size >= BATCH_BYTES or len(batch) >= BATCH_ENTRIES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class Replayer:
    """Sends requests to the etcd that `replaying` has started, and reads the results."""

    def __init__(
        self,
        version: str,
        folder: Path,
        sockets: Path,
        process: subprocess.Popen[bytes],
        output: IO[bytes],
        target: Path,
    ) -> None:
        self._folder, self._output = folder, output
        self._snapshots = folder / "data/member/snap"
        self._database = self._snapshots / "db"
        self._target = target
        self._timeout = _BASE_TIMEOUT + files.size(self._database) / _BYTES_PER_SECOND
        self.series = versions.series(versions.minor(version))
        self._sent = 0
        """The index of the last request that was sent, or 0."""
        self._check: Callable[[], None] | None = None
        self._sockets, self._process = sockets, process
        self._log_end = _RESTORED_END
        """The index and term of the last entry that was put in a message."""
        ids = [_id(f"unix://{address}{_TOKEN}".encode()) for address in (_PEER, _LEADER)]
        self._replayer_id, self._leader_id = ids
        self._headers = {
            "X-Etcd-Cluster-ID": f"{_id(b''.join(n.to_bytes(8, 'big') for n in sorted(ids))):x}",
            "X-Server-From": f"{self._leader_id:x}",
            "X-Server-Version": version,
            "X-Min-Cluster-Version": "3.0.0",
        }
        # If memory runs out, the kernel should kill this etcd and not the member's.
        with contextlib.suppress(OSError):
            Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")

    def send(self, requests: Iterable[bytes], check: Callable[[], None] | None = None) -> None:
        """Have etcd apply the requests. It may still be at work when this returns.

        `check` is called once they are applied, and before any later request is. So the caller
        can prepare the next batch while etcd works on this one.
        """
        for batch in _batches(requests):
            last = self._log_end[0] + len(batch)
            # Two empty entries make etcd take a raft snapshot, and before that it commits the batch
            # to the database's file.
            message = self._message([*batch, b"", b""])
            self.finish()
            self._sent = last
            self._request(_PEER, "POST", "/raft", message)  # Sending it twice does no harm.
        if check and self._check:
            self.finish()
        self._check = check or self._check

    def finish(self) -> None:
        """Wait until all that was sent is in the database's file, and has been checked."""
        if self._sent:
            self._wait_for_snapshot(self._sent)
        check, self._check = self._check, None
        if check:
            check()

    def keep(self, go_on: bool = False) -> None:
        """Put the database at the target, atomically and with no hash at its end.

        That ends the replay, unless `go_on` is set, which needs disk space for a copy.
        """
        self.finish()
        kept = self._database
        if go_on:
            self._process.send_signal(signal.SIGSTOP)
            os.waitpid(self._process.pid, os.WUNTRACED)
            try:
                kept = Path(shutil.copy(kept, self._folder / "kept.db"))
            finally:
                self._process.send_signal(signal.SIGCONT)
        else:
            self._process.kill()
            self._process.wait()
        with open(kept, "rb") as file:
            os.fsync(file.fileno())
        files.rename(kept, self._target)

    def revision(self) -> int:
        self.finish()
        found = _REVISION.search(self._request(_METRICS, "GET", "/metrics"))
        if found is None:
            raise EtcdError("etcd's metrics do not give its revision")
        return int(float(found[1]))

    def contents(self) -> contents.Contents:
        """Return the database's contents once any compaction has finished, so its hash is final."""
        self.finish()
        for _ in self._attempts():
            found = contents.read(self._database)
            if not found.compacting:
                break
        return found

    def hash(self, revision: int) -> Hash:
        """Return what `Client.hash` would, using the peer call by which members compare hashes."""
        # The current revision is asked for as 0. It may be that of a compaction, for which etcd
        # would answer from memory, or refuse.
        asked = json.dumps({"revision": revision if revision < self.revision() else 0}).encode()
        answer = json.loads(self._request(_PEER, "GET", "/members/hashkv", asked))
        return Hash(revision, answer.get("compact_revision", 0) % 2**64, answer.get("hash", 0))

    def hash_from_file(self, revision: int) -> Hash | None:
        return self.read(lambda file: hashing.of_idle(file, revision))

    def read(self, reading: Callable[[Path], T]) -> T:
        """Call `reading` on the database's file, once that has all that was sent."""
        self.finish()
        return contents.between_commits(self._database, reading)

    def _message(self, requests: list[bytes]) -> bytes:
        """Encode a raft message that appends and commits the requests, and advance `_log_end`."""
        index, term = self._log_end
        self._log_end = index + len(requests), _TERM
        route = {"type": _APPEND, "to": self._replayer_id, "from": self._leader_id, "term": _TERM}
        parts = [
            encode(_MESSAGE, {**route, "logTerm": term, "index": index, "commit": self._log_end[0]})
        ]
        # The entries are encoded by hand, since `encode` would take as long as etcd takes to apply
        # them.
        for number, request in enumerate(requests, index + 1):
            head = b"\x10%c\x18%b\x22%b" % (_TERM, varint(number), varint(len(request)))
            parts += b"\x3a", varint(len(head) + len(request)), head, request
        return b"".join(parts)

    def _request(self, address: str, method: str, path: str, body: bytes | None = None) -> bytes:
        for _ in self._attempts():
            with contextlib.closing(http.client.HTTPConnection("replayer")) as connection:
                connection.sock = socket.socket(socket.AF_UNIX)
                connection.sock.settimeout(self._timeout)
                try:
                    connection.sock.connect(str(self._sockets / address))
                    connection.request(method, path, body, self._headers)
                    response = connection.getresponse()
                    answer = response.read()
                except (FileNotFoundError, ConnectionError, http.client.HTTPException):
                    continue
            if response.status >= 300:
                reason = answer[:200].decode(errors="replace").strip()
                raise EtcdError(f"etcd refuses {path} in the replay: {reason}")
            break
        return answer

    def _wait_for_snapshot(self, index: int) -> None:
        """Wait until etcd has taken a raft snapshot at or after this index."""
        for _ in self._attempts():
            # Hundreds of snapshots gather before etcd purges them. Their names sort by index.
            taken = (name for name in os.listdir(self._snapshots) if name.endswith(".snap"))
            if int(max(taken, default="")[17:33] or "0", 16) >= index:
                return

    def _attempts(self) -> Iterator[None]:
        """Yield once for each attempt, with pauses. Raise if etcd exits or the timeout passes."""
        started = time.monotonic()
        while True:
            yield
            waited = time.monotonic() - started
            if self._process.poll() is not None:
                raise self._exit_error()
            if waited > self._timeout:
                raise EtcdError(f"etcd did not apply the entries in {waited:.0f} s")
            time.sleep(min(0.002 + waited / 50, 0.5))

    def _exit_error(self) -> Exception:
        self._output.seek(0)
        outcome = log.exit_of(self._output.read().decode(errors="replace").splitlines())
        if outcome.damaged and not self._sent:
            return Damaged(f"etcd cannot start on it: {outcome.reason}")
        message = f"etcd exited in the replay: {outcome.reason}"
        if outcome.killed or not self._sent or log.ENVIRONMENT.search(outcome.reason):
            return EtcdError(message)  # The entries are not the cause.
        return Crashed(message)


def _id(data: bytes) -> int:
    """Derive the ID of a member or a cluster in the way that etcd does."""
    return int.from_bytes(hashlib.sha1(data, usedforsecurity=False).digest()[:8], "big")
