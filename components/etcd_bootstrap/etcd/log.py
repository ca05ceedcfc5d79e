"""What etcd's log says about why it stopped, or why it is stuck."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

ENVIRONMENT = re.compile(
    "no space left|quota exceeded|file too large|permission denied|operation not permitted"
    "|too many open files|cannot allocate memory|out of memory|read-only file system"
    "|input/output error|already in use|already locked|resource temporarily unavailable"
)
"""Failures that say nothing about the data, however they are reported."""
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
"""A sound entry that this etcd is too new to read."""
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
    reason: str
    removed: bool = False
    """The cluster has removed this member."""
    damaged: bool = False
    """Its data cannot be used, so starting it again will not help."""
    version_too_old: bool = False
    """The cluster's version has risen above its own."""
    killed: bool = field(default=False, compare=False)
    """Something else ended it."""
    contradicted_by: int = 0
    """The peers whose hash differs from its own, if that is why it did not start."""

    @property
    def disk_failed(self) -> bool:
        return bool(_DISK.search(self.reason))


def exit_of(lines: Sequence[str]) -> Exit:
    """Judge the end of one run's log. What is not known to be damage is not called damage."""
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
                return Exit(reason[:300])
            if "inconsistency with peers" in reason:
                return Exit(reason[:300], contradicted_by=_differing(entries))
            return _failure(reason, _crashed_in_database(stack.splitlines()))
        if _CRASH.match(line):
            return _failure(line, _crashed_in_database(lines[at:]))
    for line, entry in zip(lines, entries):
        if entry.get("msg") == "failed to verify flags":
            return Exit(f"failed to verify flags: {entry.get('error')}")
        if re.search(r"^(flag |invalid )|error verifying flags|exec: |: not found", line):
            return Exit(line[:300])
    if any(entry.get("msg") == "received signal; shutting down" for entry in entries):
        return Exit("it was told to stop", killed=True)
    return Exit("it was killed, or logged no reason", killed=True)


def hint_of(lines: Sequence[str]) -> str:
    for entry in map(_entry, reversed(lines)):
        # Anyone can knock on the client port with a bad certificate.
        if entry.get("level") not in ("warn", "error") or "on client endpoint" in str(entry):
            continue
        text = f"{entry.get('msg')} {entry.get('error')}"
        for pattern, hint in _HINTS.items():
            if re.search(pattern, text):
                return hint
    return ""


def last_message(lines: Sequence[str]) -> str:
    """Only etcd's fixed words, never the fields that can hold a key."""
    messages = (entry["msg"] for entry in map(_entry, reversed(lines)) if "msg" in entry)
    return str(next(messages, ""))[:120]


def _entry(line: str) -> dict[str, object]:
    try:
        entry = json.loads(line)
    except ValueError:
        return {}
    return entry if isinstance(entry, dict) else {}


def _failure(reason: str, suspect: bool) -> Exit:
    damaged = (suspect or bool(_DAMAGE.search(reason))) and not ENVIRONMENT.search(reason)
    return Exit(reason[:300], damaged=damaged, version_too_old="server version is lower" in reason)


def _differing(entries: Sequence[dict[str, object]]) -> int:
    """By their addresses, since etcd logs every peer's ID as 0."""
    differing = (e for e in entries if "different hash values" in str(e.get("msg")))
    return len({str(entry.get("remote-peer-endpoints")) for entry in differing})


def _crashed_in_database(trace: Sequence[str]) -> bool:
    frames = (line for line in trace if re.match(r"[\w.-]+\.\w+/\S+$|[\w.-]+\.\w+/\S+\(", line))
    return next(frames, "").startswith("go.etcd.io/bbolt")
