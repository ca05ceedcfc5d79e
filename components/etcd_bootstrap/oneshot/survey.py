"""What the one-shot command sees. It has no store to read, and no agents to ask."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from etcd_bootstrap.formats.machine import Existence, Machine, url

Endpoint = tuple[str, int]
"""A host and a peer port."""


def endpoint(peer_url: str) -> Endpoint:
    """Return a URL's host and port, normalised so that they can be compared.

    Returns ("", 0) for a URL that cannot be parsed.
    """
    try:
        parts = urlsplit(peer_url)
        return (parts.hostname or "").rstrip("."), parts.port or 0
    except ValueError:
        return "", 0


@dataclass(frozen=True)
class Member:
    id: int
    name: str
    """Empty for a member that was added and has not started."""
    peer_urls: tuple[str, ...]
    started: bool = True
    """Whether the member has ever published its client URLs, which takes a quorum."""
    learner: bool = False

    @property
    def label(self) -> str:
        return f"{self.name or ','.join(self.peer_urls)} ({self.id:x})"

    def spelling(self, peer_url: str) -> str:
        """Return the member's own spelling of this peer URL, or "" if it does not have the URL."""
        wanted = peer_url.partition(":")[0], endpoint(peer_url)
        same = (own for own in self.peer_urls if (own.partition(":")[0], endpoint(own)) == wanted)
        return next(same, "")


@dataclass(frozen=True)
class Answer:
    """What the etcd at one endpoint said."""

    members: tuple[Member, ...] | None = None
    serving: bool = False
    """Whether that etcd has a quorum, in which case `members` is up to date."""
    member_id: int = 0
    cluster_id: int = 0
    refused: bool = False
    """The machine is up, and nothing listens on either port."""
    error: str = ""


@dataclass(frozen=True)
class Data:
    """What this machine's data directory holds, where the directory can be seen."""

    present: bool
    member_id: int = 0
    cluster_id: int = 0


@dataclass(frozen=True)
class Listing:
    me: Machine
    machines: tuple[Machine, ...]
    size: int | None = None
    """How many machines there should be, if the platform or the user says."""
    powered_off: tuple[str, ...] = ()
    """The names of powered-off machines that have the cluster's tags.

    They are not in `machines`.
    """


@dataclass(frozen=True)
class Survey:
    listing: Listing
    scheme: str
    data: Data | None
    answers: Mapping[Endpoint, Answer]
    existences: Mapping[str, Existence] = field(default_factory=dict)
    """Whether each unlisted member's machine exists, by name, where the platform can tell."""

    @property
    def own_url(self) -> str:
        return self.peer_url(self.listing.me)

    def peer_url(self, machine: Machine) -> str:
        return url(machine.host, machine.ports.peer, self.scheme)

    def answer_of(self, machine: Machine) -> Answer:
        return self.answers.get(endpoint(self.peer_url(machine)), Answer(error="it was not asked"))

    def answers_as(self, member: Member) -> bool:
        """Return whether an etcd answers with the member's ID, or at its URL without any ID."""
        at_its_urls = (self.answers.get(endpoint(at), Answer()) for at in member.peer_urls)
        return any(answer.member_id == member.id for answer in self.answers.values()) or any(
            answer.members is not None and not answer.member_id for answer in at_its_urls
        )

    def serving(self, members: Iterable[Member]) -> list[Member]:
        ids = {answer.member_id for answer in self.answers.values() if answer.serving}
        return [member for member in members if member.id in ids]

    def machines_of(self, member: Member) -> list[Machine]:
        """Return the other listed machines that have the member's name or address."""
        hosts = {endpoint(peer_url)[0] for peer_url in member.peer_urls} - {""}
        return [
            machine
            for machine in self.listing.machines
            if machine.name != self.listing.me.name
            and (machine.name == member.name or hosts & {machine.host, machine.address})
        ]
