"""What a platform supplies to the rollout: one method for each step."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import pulumi

from pulumi_etcd.arguments.reader import Reader
from pulumi_etcd.arguments.spec import Spec
from pulumi_etcd.cluster.examination import Examination
from pulumi_etcd.cluster.scope import Scope
from pulumi_etcd.resources.arrivals import Launches
from pulumi_etcd.resources.gate import Gate
from pulumi_etcd.resources.guard import Fixed
from pulumi_etcd.resources.statuses import StatusSource

HOLDS_STORE = "the cluster record and the backups are there"
"""Why the store cannot change."""


@dataclass(frozen=True)
class Limits:
    """What the guard holds a running cluster to."""

    statuses: StatusSource | None
    """None if Pulumi cannot see the members. Then there is no gate."""
    fixed: Mapping[str, Fixed] = field(default_factory=dict)
    grow_only: Mapping[str, int] = field(default_factory=dict)
    at_hand: Iterable[str] | None = None
    """Versions that need no download. None unless the members run on this computer."""


@dataclass(frozen=True)
class Names:
    """What certificates name: each member's own names, and any shared but `client_domain`."""

    members: Mapping[str, Sequence[pulumi.Input[str]]]
    shared: Sequence[pulumi.Input[str]] = ()


class Issued(Protocol):
    ca_cert: pulumi.Output[str]
    clients: pulumi.Output[dict[str, dict[str, str]]]
    keys: Any
    """Each member's `Keys` document, by its name."""
    digest: pulumi.Output[str]


@dataclass(frozen=True)
class Published:
    text: pulumi.Input[str]
    """The settings, exactly as the agents will read them."""
    by: Sequence[pulumi.Resource] = ()
    triggers: pulumi.Input[Any] = None
    """What makes the gate wait again though the settings are the same."""


class Parts(ABC):
    """Making one checks the platform's arguments, and declares nothing."""

    has_identity = False
    """Whether `prepare` is given a `Scope.cluster_id`."""
    scope: Scope
    """Set by `prepare`."""

    def __init__(self, shared: Spec, reader: Reader) -> None:
        self.shared, self.reader = shared, reader

    @abstractmethod
    def prepare(self, scope: Scope) -> Limits:
        """Declare what the guard must read, such as the network and the store."""

    @abstractmethod
    def reserve(self, guard: pulumi.Resource) -> Names:
        """Declare what members keep: their addresses, disks and names."""

    def certify(self, names: Names) -> Issued:
        # Imported late: `local` runs without pulumi-tls.
        from pulumi_etcd.certificates.component import Certificates

        args: Any = {
            "members": names.members,
            "server_names": [*names.shared, *filter(None, [self.shared.client_domain])],
            "clients": self.shared.clients,
            **{key: self.reader.raw(key) for key in ("tls", "deletion_protection")},
        }
        return Certificates(self.shared.name, args, self.scope.child())

    @abstractmethod
    def configure(self, certificates: Issued) -> dict[str, Any]:
        """Declare what the settings refer to, and give the platform's fields of `Settings`."""

    @abstractmethod
    def publish(self, text: pulumi.Output[str]) -> Published:
        """Put the settings where the agents read them, once all that they name is in place."""

    def reachable_store(self, limits: Limits) -> StatusSource | None:
        """The store, as Pulumi opens it. The statuses are usually there."""
        return limits.statuses

    def start(self, published: Published) -> Sequence[pulumi.Resource]:
        """Declare the machines, unless an earlier step had to. The gate waits for these."""
        return ()

    def launches(self) -> Launches | None:
        """Where the gate learns of machines whose agents have yet to speak."""
        return None

    def examine(self) -> Examination | None:
        """What `pulumi-etcd doctor` checks. It may rely on `prepare` alone."""
        return None

    def list_members(self, gate: Gate) -> None:  # noqa: B027
        """Declare what must follow the membership: it lists a member only while that serves."""

    @abstractmethod
    def outputs(self, gate: Gate | None) -> dict[str, Any]:
        """`endpoints`, `members`, `metrics_targets`, `store_url` and the platform's own."""
