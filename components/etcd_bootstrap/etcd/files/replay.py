"""Applies entries of etcd's log to a copy of a database, by having etcd do it.

The copy is restored as one of two members, and this module plays the other, as its leader. So that
etcd never leads, and expires no lease. It listens only on sockets in a folder of its own. On a
machine it runs as etcd's user, since it parses all the stored data and needs none of root's rights.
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

from etcd_bootstrap.errors import Damaged, EtcdError
from etcd_bootstrap.etcd import log, versions
from etcd_bootstrap.etcd.files import contents, snapshot
from etcd_bootstrap.etcd.files.requests import changes_data
from etcd_bootstrap.etcd.files.wal import Entry
from etcd_bootstrap.formats.agreement import Hash
from etcd_bootstrap.host import files, programs
from etcd_bootstrap.net.grpc.protobuf import Table, encode, varint

_MESSAGE: Table = {
    "type": (1, int),
    "to": (2, int),
    "from": (3, int),
    "term": (4, int),
    "logTerm": (5, int),
    "index": (6, int),
    "commit": (8, int),
}
"""Its entries are field 7, and each has its term, index and request as fields 2, 3 and 4."""
_APPEND = 3
_REVISION = re.compile(rb"^etcd_debugging_mvcc_current_revision (\S+)", re.MULTILINE)

# etcd takes these for the names of sockets in its working directory.
_PEER, _LEADER, _CLIENT, _METRICS = (f"127.0.0.1:{port}" for port in (1, 2, 3, 4))
_MEMBERS = f"replayer=unix://{_PEER},leader=unix://{_LEADER}"
_TOKEN, _LOG = "replay", "etcd.log"
_FIRST_INDEX, _FIRST_TERM, _TERM = 2, 1, 2
"""A restored log ends with an entry for each member."""
BATCH_BYTES, BATCH_ENTRIES = 4 << 20, 5000
_PATIENCE, _SLOWEST = 120.0, 2 << 20
"""etcd has so many seconds to start or to apply a batch, and one for so many bytes of database."""
_owner: tuple[int, int] | None = None


class Crashed(EtcdError):
    """The replaying etcd has exited by itself, and its log does not blame the machine."""


def run_as(owner: tuple[int, int] | None) -> None:
    """Give every later replay's etcd this user and group. None leaves it this process's own."""
    global _owner
    _owner = owner


def replay(tools: Path, database: Path, entries: Iterable[Entry], target: Path) -> None:
    """`entries` must be all that follow the database's consistent index, up to any point."""
    with replaying(tools, database, target, snapshot.has_hash(database)) as replayer:
        replayer.send(entry.data for entry in entries if changes_data(entry))
        replayer.keep()


def empty_database(tools: Path, target: Path) -> None:
    """Make one that holds nothing, with no hash at its end."""
    with replaying(tools, None, target) as replayer:
        replayer.send([b""])
        replayer.keep()


def try_out(tools: Path, database: Path, scratch: Path) -> int:
    """Check its pages, and start etcd on a copy, as members would. Gives its revision."""
    snapshot.revision(tools, database)
    with replaying(tools, database, scratch, snapshot.has_hash(database)) as replayer:
        replayer.send([b""])
        return replayer.revision()


@contextlib.contextmanager
def replaying(
    tools: Path, database: Path | None, target: Path, has_hash: bool = False, bump: int = 0
) -> Iterator[Replayer]:
    """An etcd that has started on a copy of the database, or with none on an empty one.

    `tools` are of the minor version that wrote the entries. `database` is not read in the block.
    Nothing is left behind but what `Replayer.keep` puts in `target`.
    """
    discard(target)
    folder = _workplace(target)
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
        # Not under TMPDIR or beside the data, since a socket's path holds about 100 bytes.
        with tempfile.TemporaryDirectory(prefix="etcd-replay-", dir="/tmp") as sockets:
            command = _command(tools, folder.absolute())
            if _owner:
                files.give_to(folder, _owner)
                files.give_to(Path(sockets), _owner)
            with programs.tethered(command, Path(sockets), folder / _LOG, _owner) as process:
                replayer = Replayer(tools.name, folder, Path(sockets), process, target)
                replayer.revision()
                yield replayer
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def discard(target: Path) -> None:
    """Delete what a replay made, or left behind in a crash."""
    target.unlink(missing_ok=True)
    shutil.rmtree(_workplace(target), ignore_errors=True)


def _workplace(target: Path) -> Path:
    return target.with_name(f".{target.name}{files.PARTIAL}")


def _command(tools: Path, folder: Path) -> list[str]:
    experimental = "experimental-" * (versions.minor(tools.name) < (3, 6))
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
        # etcd lengthens every lease to one and a half of these, which must change none.
        "election-timeout": 500,
        "quota-backend-bytes": -1,
        "snapshot-count": 1,
        # In its usual small steps, compaction falls ever further behind, and the database swells.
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
    def __init__(
        self,
        version: str,
        folder: Path,
        sockets: Path,
        process: subprocess.Popen[bytes],
        target: Path,
    ) -> None:
        self._log, self._snapshots = folder / _LOG, folder / "data/member/snap"
        self._database, self._target = self._snapshots / "db", target
        self._timeout = _PATIENCE + files.size(self._database) / _SLOWEST
        self.series = versions.series(versions.minor(version))
        self._sent = 0
        self._check: Callable[[], None] | None = None
        self._sockets, self._process = sockets, process
        self._end = _FIRST_INDEX, _FIRST_TERM
        ids = [_id(f"unix://{address}{_TOKEN}".encode()) for address in (_PEER, _LEADER)]
        self._own, self._leader = ids
        self._headers = {
            "X-Etcd-Cluster-ID": f"{_id(b''.join(n.to_bytes(8, 'big') for n in sorted(ids))):x}",
            "X-Server-From": f"{self._leader:x}",
            "X-Server-Version": version,
            "X-Min-Cluster-Version": "3.0.0",
        }
        # If memory runs out, it is this etcd that the kernel is to kill, and not the member.
        with contextlib.suppress(OSError):
            Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")

    def send(self, requests: Iterable[bytes], check: Callable[[], None] | None = None) -> None:
        """Have etcd apply them. It may still be at work when this returns.

        `check` is called once they are applied, and before any later request is. So the caller
        can make the next batch ready while etcd works on this one.
        """
        for batch in _batches(requests):
            last = self._end[0] + len(batch)
            # Two more entries make etcd take a raft snapshot, before which it commits the rest.
            message = self._message([*batch, b"", b""])
            self.finish()
            self._sent = last
            self._ask(_PEER, "POST", "/raft", message)  # Sending it twice does no harm.
        if check and self._check:
            self.finish()
        self._check = check or self._check

    def finish(self) -> None:
        """Wait until all that was sent is in the database's file, and has been checked."""
        if self._sent:
            self._await(self._sent)
        check, self._check = self._check, None
        if check:
            check()

    def keep(self, go_on: bool = False) -> None:
        """Put the database in the target, whole or not at all, with no hash at its end.

        That ends the replay unless `go_on`, which takes room for a copy.
        """
        self.finish()
        kept = self._database
        if go_on:
            self._process.send_signal(signal.SIGSTOP)
            os.waitpid(self._process.pid, os.WUNTRACED)
            try:
                kept = Path(shutil.copy(kept, self._log.with_name("kept.db")))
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
        found = _REVISION.search(self._ask(_METRICS, "GET", "/metrics"))
        if found is None:
            raise EtcdError("etcd's metrics do not give its revision")
        return int(float(found[1]))

    def contents(self) -> contents.Contents:
        """Once any compaction has finished, so that the hash no longer changes."""
        self.finish()
        for _ in self._turns():
            found = contents.read(self._database)
            if not found.compacting:
                break
        return found

    def hash(self, revision: int) -> Hash:
        """As `Client.hash`, by the call with which members check each other."""
        # Asked for the revision of a compaction, etcd answers from memory, or refuses.
        asked = json.dumps({"revision": revision if revision < self.revision() else 0}).encode()
        answer = json.loads(self._ask(_PEER, "GET", "/members/hashkv", asked))
        return Hash(revision, answer.get("compact_revision", 0) % 2**64, answer.get("hash", 0))

    def _message(self, requests: list[bytes]) -> bytes:
        index, term = self._end
        self._end = index + len(requests), _TERM
        route = {"type": _APPEND, "to": self._own, "from": self._leader, "term": _TERM}
        parts = [
            encode(_MESSAGE, {**route, "logTerm": term, "index": index, "commit": self._end[0]})
        ]
        # By hand, since `encode` would take as long as etcd does.
        for number, request in enumerate(requests, index + 1):
            head = b"\x10%c\x18%b\x22%b" % (_TERM, varint(number), varint(len(request)))
            parts += b"\x3a", varint(len(head) + len(request)), head, request
        return b"".join(parts)

    def _ask(self, address: str, method: str, path: str, body: bytes | None = None) -> bytes:
        for _ in self._turns():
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

    def _await(self, index: int) -> None:
        for _ in self._turns():
            # Hundreds gather before etcd purges them, and their names sort by index.
            taken = (name for name in os.listdir(self._snapshots) if name.endswith(".snap"))
            if int(max(taken, default="")[17:33] or "0", 16) >= index:
                return

    def _turns(self) -> Iterator[None]:
        """Chances to try something, for as long as etcd runs and may still be at work."""
        started = time.monotonic()
        while True:
            yield
            waited = time.monotonic() - started
            if self._process.poll() is not None:
                raise self._exit()
            if waited > self._timeout:
                raise EtcdError(f"etcd did not apply the entries in {waited:.0f} s")
            time.sleep(min(0.002 + waited / 50, 0.5))

    def _exit(self) -> Exception:
        how = log.exit_of(self._log.read_text(errors="replace").splitlines())
        if how.damaged and not self._sent:
            return Damaged(f"etcd cannot start on it: {how.reason}")
        blameless = how.killed or not self._sent or log.ENVIRONMENT.search(how.reason)
        return (EtcdError if blameless else Crashed)(f"etcd exited in the replay: {how.reason}")


def _id(data: bytes) -> int:
    """How etcd derives the IDs of members and clusters."""
    return int.from_bytes(hashlib.sha1(data, usedforsecurity=False).digest()[:8], "big")
