"""Every certificate that a cluster has had, and which of them are revoked.

etcd revokes by serial, and a renewal gives the same key a new one. So each serial is noted when it
is issued, and all of a key's are revoked together. That happens when:

- its client is no longer declared;
- its entry in `tls.key_versions` changes;
- the stack made the key, and has replaced it.

A new certificate in `tls.issued` counts as a renewal even if it has a new key, since many issuers
make one each time. The certificates of a member that a shrink removes stay valid: they hold
nothing that the other members do not have too.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from etcd_bootstrap.formats.settings import Access, Revoked
from pulumi_etcd.arguments.tls import MEMBERS, holder_of

_KEPT_AFTER_EXPIRY = 7 * 86400


@dataclass(frozen=True)
class Certificate:
    """What is kept of one certificate. None of it is secret."""

    leaf: str
    """`Leaf.name`."""
    version: int
    """Its holder's entry in `tls.key_versions`."""
    serial: str = ""
    """In the form of `Revoked.serial`. Empty in a preview, for one that is yet to be issued."""
    key: str = ""
    """A digest of its public key."""
    made: bool = False
    """Whether the stack made the key."""
    begins: float = 0.0
    ends: float = 0.0
    intermediates: tuple[str, ...] = ()
    """The serials of the certificates that are sent with it. etcd checks those too."""
    revoked_by: int = 0
    """The `History.revocations` that revoked it, or 0."""

    @property
    def holder(self) -> str:
        return holder_of(self.leaf)


@dataclass(frozen=True)
class History:
    revocations: int = 0
    """How many times something has been revoked."""
    current: tuple[Certificate, ...] = ()
    """Each leaf's certificate of today."""
    earlier: tuple[Certificate, ...] = ()
    """All the others, revoked or not, until they have expired."""
    listed: tuple[str, ...] = ()
    """`tls.revoked`."""
    departed: tuple[str, ...] = ()
    """The holders that were once declared and no longer are."""
    incomplete: tuple[str, ...] = ()
    """The holders that may have certificates from before this history began."""


def advance(old: History, current: Sequence[Certificate], listed: Iterable[str]) -> History:
    """Return the history after an `up` that leaves the cluster with these certificates."""
    today = {cert.leaf: cert for cert in current}
    members_version = next(cert.version for cert in current if cert.holder == MEMBERS)
    replaced_keys = {
        was.key
        for was in old.current
        if (now := today.get(was.leaf)) and was.made and now.made and now.key != was.key
    }

    def has_ended(cert: Certificate) -> bool:
        if cert.holder == MEMBERS:
            return cert.version != members_version or cert.key in replaced_keys
        now = today.get(cert.leaf)
        return now is None or now.version != cert.version or cert.key in replaced_keys

    number = old.revocations + 1
    known = [
        replace(cert, revoked_by=number) if not cert.revoked_by and has_ended(cert) else cert
        for cert in (*old.earlier, *old.current)
    ]
    holders = {cert.holder for cert in known if cert.revoked_by == number}
    new = replace(
        old,
        revocations=old.revocations + bool(holders or set(listed) - set(old.listed)),
        current=tuple(current),
        earlier=tuple(cert for cert in known if cert not in current),
        listed=tuple(sorted(set(listed))),
        departed=tuple(sorted({*old.departed, *holders} - {cert.holder for cert in current})),
    )
    # The date is that of the newest certificate, which no wrong clock of this computer can move.
    expired = max(cert.begins for cert in current) - _KEPT_AFTER_EXPIRY
    return replace(new, earlier=tuple(cert for cert in new.earlier if cert.ends > expired))


def access(history: History, shared_ca: bool) -> Access:
    """Return what the members enforce. With `shared_ca`, a peer can also dial the client port."""
    clients = dict.fromkeys(history.listed, 0)
    peers = dict(clients)
    for cert in history.earlier:
        if cert.revoked_by:
            after = cert.revoked_by if cert.holder == MEMBERS else 0
            if _is_peer(cert):
                peers[cert.serial] = after
            if shared_ca or not _is_peer(cert):
                clients[cert.serial] = after
    valid = (c for c in (*history.earlier, *history.current) if c.serial and not c.revoked_by)
    return Access(
        tuple(Revoked(*entry) for entry in sorted(clients.items())),
        tuple(Revoked(*entry) for entry in sorted(peers.items())),
        tuple(sorted({cert.serial for cert in valid if cert.holder != MEMBERS})),
        tuple(holder.removeprefix("client-") for holder in history.departed),
    )


def conflicts(history: History, shared_ca: bool) -> Iterator[str]:
    """Yield a sentence for each certificate of today that the members would, or should, refuse."""
    enforced = access(history, shared_ca)
    revoked_keys = {cert.key for cert in history.earlier if cert.revoked_by}
    # Members use an earlier certificate of theirs until they have all taken its successor.
    lingering = (c for c in history.earlier if c.holder == MEMBERS and not c.revoked_by)
    for cert in (*history.current, *(c for c in lingering if c.serial in history.listed)):
        revoked = enforced.revoked_peers if _is_peer(cert) else enforced.revoked_clients
        refused = {entry.serial for entry in revoked} & {cert.serial, *cert.intermediates}
        if cert.key in revoked_keys and cert.made:
            yield (
                f"the key of {cert.leaf} was revoked by a `pulumi up` that did not finish: raise "
                f"tls.key_versions.{cert.holder} above every number that it has had"
            )
        elif cert.key in revoked_keys:
            yield f"tls.issued: the key of {cert.leaf} is revoked: issue one with a new key"
        elif listed := refused & set(history.listed):
            yield (
                f"tls.revoked: {min(listed)} is in use by {cert.leaf}: take it off the list, and "
                f"raise tls.key_versions.{cert.holder} instead"
            )
        elif refused:
            yield (
                f"tls.issued: {cert.leaf} has the serial {min(refused)} in its chain, as a revoked "
                "certificate has, and etcd goes by serials alone: issue it with another"
            )


def announcement(old: History, new: History) -> str:
    """Return what is revoked between the two histories, for the preview, or ""."""
    if new.revocations == old.revocations:
        return ""
    serials: dict[str, dict[str, None]] = {}
    for cert in new.earlier:
        if cert.revoked_by == new.revocations:
            serials.setdefault(cert.holder, {})[cert.serial] = None
    if added := set(new.listed) - set(old.listed):
        serials["tls.revoked"] = dict.fromkeys(sorted(added))
    named = "; ".join(f"{holder}: {', '.join(found)}" for holder, found in serials.items())
    text = (
        f"revoking certificates ({named}). The members restart one at a time, to end the "
        "connections that are open"
    )
    if doubtful := [holder for holder in serials if holder in new.incomplete]:
        text += (
            f". The state does not know any certificate of {', '.join(doubtful)} that was replaced "
            "before it began to keep serials: list those in tls.revoked, or rotate the CA"
        )
    return text


def _is_peer(cert: Certificate) -> bool:
    return cert.leaf.startswith("peer-")
