"""What etcd's log says about why it stopped, or why it is stuck."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from etcd_bootstrap.etcd.scrubbing import scrubbed

ENVIRONMENT = re.compile(
    "no space left|quota exceeded|file too large|permission denied|operation not permitted"
    "|too many open files|cannot allocate memory|out of memory|read-only file system"
    "|input/output error|already in use|already locked|resource temporarily unavailable"
)
"""Failures of the machine. They never count as damage, even in a message that suggests it."""
_DISK = re.compile("no space left|disk quota exceeded|input/output error")
_DAMAGE = re.compile(
    r"\bwal(pb)?: |\bsnap: |(read|open|repair) WAL|crc mismatch|proto:\s"
    r"|failed to recover v3 backend|failed to find database snapshot"
    r"|invalid database|checksum error|file size too small|freepages: |page \d+ already freed"
    r"|invalid (page type|freelist page)|Page expected to be|raft log corrupted"
    r"|is out of range \[|conflicts? with committed entry|failed to unmarshal mvccpb"
    r"|cannot use none as id"
)
_V2_ENTRY = re.compile(
    r"disallowed v2 WAL|legacy v2 request|MustUnmarshal.*\n.*\n.*/apply\.Apply\n"
)
"""Matches a failure on a valid v2 log entry that this etcd is too new to read."""
_V2_KEYS = "custom content in v2store"
_CRASH = re.compile(r"panic: |fatal error: |unexpected fault address")
_REMOVED = "the member has been permanently removed from the cluster"
_HINTS = {
    r"does not match any of DNSNames.* \(lookup (?!.*: no such host\))": (
        "it rejects a peer because a DNS lookup for the peer's certificate failed: check that this "
        "machine's name servers answer"
    ),
    r"does not match any of DNSNames.*\*\.": (
        "it rejects a peer whose certificate has a wildcard name, because the peer's address has "
        "no PTR record under that name: add reverse DNS records for the members' addresses"
    ),
    r"does not match any of DNSNames|certificate is valid for|doesn't contain any IP SANs": (
        "a peer's address is not among the names in its certificate: check the members' DNS records"
    ),
    r"certificate has expired|expired certificate": (
        "a peer's certificate has expired, or a clock is wrong: run `pulumi up` to renew it"
    ),
    r"signed by unknown authority": "a peer's certificate is from a CA that it does not trust",
    r"cluster ID mismatch": "a peer's address is answered by a member of another cluster",
}


@dataclass(frozen=True)
class Exit:
    """Why etcd exited, as far as its log says."""

    reason: str
    removed: bool = False
    """The cluster has removed this member."""
    damaged: bool = False
    """The member's data cannot be used, so starting etcd again will not help."""
    version_too_old: bool = False
    """The cluster's version is newer than this etcd."""
    killed: bool = field(default=False, compare=False)
    """etcd was stopped or killed from outside, or logged no reason."""
    contradicted_by: int = 0
    """If etcd's corruption check stopped it from starting: how many peers had a different hash."""

    @property
    def disk_failed(self) -> bool:
        return bool(_DISK.search(self.reason))


def exit_of(lines: Sequence[str]) -> Exit:
    """Work out why etcd exited from the last lines of one run's log.

    Only a failure that is known to mean damaged data is reported as damage.
    """
    entries = [_entry(line) for line in lines]
    if any(e.get("msg") == "server error" and e.get("error") == _REMOVED for e in entries):
        return Exit("its member was removed from the cluster", removed=True)
    for at, (line, entry) in enumerate(zip(lines, entries)):
        if entry.get("msg") == "restarting local member" and entry.get("local-member-id") == "0":
            # etcd "repairs" a log with a bad header by emptying it, and 3.7 then crashes.
            return Exit("its log no longer says which member it is", damaged=True)
        if entry.get("level") in ("fatal", "panic"):
            reason = ": ".join(str(entry[key]) for key in ("msg", "error", "panic") if key in entry)
            # From 3.6 a panic while applying is caught and logged, with the stack that raised it.
            stack = str(entry.get("stacktrace")).rpartition("runtime.gopanic")[2]
            if _V2_KEYS in reason:
                return Exit("it holds v2 keys: turn v2_api on, delete them, and turn it off again")
            if _V2_ENTRY.search(reason + stack):
                return Exit(scrubbed(reason)[:300])
            if "inconsistency with peers" in reason:
                return Exit(reason[:300], contradicted_by=_count_differing_peers(entries))
            failure = _failure(reason, _crashed_in_database(stack.splitlines()))
            return failure if entry["level"] == "fatal" else _without_data(failure, reason)
        if _CRASH.match(line):
            return _without_data(_failure(line, _crashed_in_database(lines[at:])), line)
    for line, entry in zip(lines, entries):
        if entry.get("msg") == "failed to verify flags":
            return Exit(f"failed to verify flags: {entry.get('error')}")
        if re.search(r"^(flag |invalid )|error verifying flags|exec: |: not found", line):
            return Exit(line[:300])
    if any(entry.get("msg") == "received signal; shutting down" for entry in entries):
        return Exit("it was told to stop", killed=True)
    return Exit("it was killed, or logged no reason", killed=True)


def hint_of(lines: Sequence[str]) -> str:
    """Return advice on the latest known problem with a peer in these lines, or "" if none."""
    for entry in map(_entry, reversed(lines)):
        # Anyone can connect to the client port with a bad certificate, so those errors are skipped.
        if entry.get("level") not in ("warn", "error") or "on client endpoint" in str(entry):
            continue
        text = f"{entry.get('msg')} {entry.get('error')}"
        for pattern, hint in _HINTS.items():
            if re.search(pattern, text):
                return hint
    return ""


def last_message(lines: Sequence[str]) -> str:
    """Return the last entry's fixed message, without its other fields, which can hold a key."""
    messages = (entry["msg"] for entry in map(_entry, reversed(lines)) if "msg" in entry)
    return str(next(messages, ""))[:120]


def _entry(line: str) -> dict[str, object]:
    try:
        entry = json.loads(line)
    except ValueError:
        return {}
    return entry if isinstance(entry, dict) else {}


def _failure(reason: str, in_database: bool) -> Exit:
    damaged = (in_database or bool(_DAMAGE.search(reason))) and not ENVIRONMENT.search(reason)
    return Exit(reason[:300], damaged=damaged, version_too_old="server version is lower" in reason)


def _without_data(failure: Exit, reason: str) -> Exit:
    """A panic can quote a key or a value, and the reason goes into the status and the history."""
    return replace(failure, reason=scrubbed(reason)[:300])


def _count_differing_peers(entries: Sequence[dict[str, object]]) -> int:
    """Count the peers whose hash differed.

    They are told apart by address: etcd logs each ID as 0.
    """
    differing = (e for e in entries if "different hash values" in str(e.get("msg")))
    return len({str(entry.get("remote-peer-endpoints")) for entry in differing})


def _crashed_in_database(trace: Sequence[str]) -> bool:
    """Return whether the innermost frame outside Go's standard library belongs to bbolt."""
    frames = (line for line in trace if re.match(r"[\w.-]+\.\w+/\S+$|[\w.-]+\.\w+/\S+\(", line))
    return next(frames, "").startswith("go.etcd.io/bbolt")
