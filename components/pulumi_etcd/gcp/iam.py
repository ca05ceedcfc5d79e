"""The members' service account, with only the permissions that the cluster's features need."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, cast

import pulumi
import pulumi_gcp as gcp

from etcd_bootstrap.platforms.gcp.options import PERMISSIONS, RECORD
from pulumi_etcd.arguments import values
from pulumi_etcd.arguments.reader import Reader
from pulumi_etcd.cluster.scope import Scope
from pulumi_etcd.cluster.store_rights import COPIED, MEMBERS_WRITE
from pulumi_etcd.gcp.identifiers import folder, managed_zone
from pulumi_etcd.gcp.network import Network
from pulumi_etcd.gcp.spec import GcpSpec

_READER = "roles/storage.objectViewer"


class MemberRoleArgs(TypedDict, total=False):
    cluster_id: pulumi.Input[str]
    """The service account's name. Every instance's name starts with it. Required."""
    zones: Sequence[pulumi.Input[str]]
    """The zones in which the account may delete the cluster's instances, to have them replaced."""
    topology: Literal["stable", "elastic"]
    """The cluster's topology, which decides the Compute Engine permissions. Default `stable`."""
    store_url: pulumi.Input[str]
    """The store's `gs://` folder. The account may read all of it, and write the parts that agents
    write."""
    secrets: Mapping[str, pulumi.Input[str]]
    """The IDs of the secrets that the account may read. The keys are names of your choice."""
    dns_zone: pulumi.Input[str]
    """A managed zone whose records the account may write."""
    mirror: pulumi.Input[str]
    """A `gs://` folder from which the account may download etcd."""
    copy_to: pulumi.Input[str]
    """The `gs://` folder of a second store, in which the account may keep backups and the log."""


class MemberRole(pulumi.ComponentResource):
    email: pulumi.Output[str]
    """The email of the service account."""
    grants: list[pulumi.Resource]
    """The IAM grants. Make a machine depend on them, so that it boots with its permissions."""

    def __init__(
        self, name: str, args: MemberRoleArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        read = Reader(f"MemberRole {values.show(name)}", args, MemberRoleArgs)
        read.require("cluster_id", "it names the account")
        self._id = pulumi.Output.from_input(read.input("cluster_id", values.label, ""))
        topology = read.get("topology", values.choice("stable", "elastic"), "stable")
        zones = read.inputs("zones", values.label)
        secrets = read.section("secrets", None)
        store = read.input("store_url", folder, None)
        mirror = read.input("mirror", folder, None)
        copy_to = read.input("copy_to", folder, None)
        dns_zone = read.input("dns_zone", managed_zone, None)
        secret_ids = {key: secrets.input(key, values.line, "") for key in secrets.given()}
        super().__init__("pulumi-etcd:gcp:MemberRole", name, None, opts)
        self._scope = Scope(name, read.owner, self)

        account = gcp.serviceaccount.Account(
            name,
            account_id=self._id,
            display_name=f"etcd members: {name}",
            opts=self._scope.child(),
        )
        self.email, self._project = account.email, account.project
        self._member = pulumi.Output.concat("serviceAccount:", account.email)
        self.grants = []
        self._on_project("project", topology)
        if zones:
            prefixes = [
                pulumi.Output.format(
                    "projects/{}/zones/{}/instances/{}-", self._project, zone, self._id
                )
                for zone in zones
            ]
            condition = {
                "title": "machines",
                "expression": pulumi.Output.all(*prefixes).apply(_starts_with),
            }
            self._on_project("machines", "machines", condition=condition)
        if store is not None:
            # To change what a grant allows, give it a new name. Pulumi then deletes the old grant
            # last, so the members are never left without access.
            self._on_folder("store-read", _READER, store)
            self._on_folder("store-write", self._role("store", "store"), store, MEMBERS_WRITE)
        if copy_to is not None:
            # These use Google's predefined roles. The bucket may be in another project, and a
            # custom role can be granted only in its own.
            self._on_folder("copy-read", _READER, copy_to)
            self._on_folder("copy-write", "roles/storage.objectUser", copy_to, COPIED)
        if mirror is not None:
            self._on_folder("mirror", _READER, mirror)
        for key, secret_id in secret_ids.items():
            role = "roles/secretmanager.secretAccessor"
            self._grant(
                gcp.secretmanager.SecretIamMember, f"secret-{key}", role, secret_id=secret_id
            )
        if dns_zone is not None:
            self._on_zone(pulumi.Output.from_input(dns_zone).apply(lambda z: z.split("/")))
        self.register_outputs({"email": self.email})

    def _role(
        self, what: str, permissions: str, project: pulumi.Input[str] | None = None
    ) -> pulumi.Output[str]:
        return gcp.projects.IAMCustomRole(
            f"{self._scope.name}-{what}",
            project=project,
            role_id=self._id.apply(lambda known: f"etcd_{known}_{what}".replace("-", "_")),
            title=f"etcd {self._scope.name}: {what}",
            permissions=PERMISSIONS[permissions],
            opts=self._scope.child(),
        ).name

    def _grant(self, kind: Any, what: str, role: pulumi.Input[str], **where: Any) -> None:
        name, opts = f"{self._scope.name}-{what}", self._scope.child()
        self.grants.append(kind(name, role=role, member=self._member, opts=opts, **where))

    def _on_project(self, what: str, permissions: str, **where: Any) -> None:
        role = self._role(what, permissions)
        self._grant(gcp.projects.IAMMember, what, role, project=self._project, **where)

    def _on_folder(
        self, what: str, role: pulumi.Input[str], place: pulumi.Input[str], only: Sequence[str] = ()
    ) -> None:
        """Grant a role on the folder `place`, or only on the keys in it that `only` lists.

        An entry of `only` that ends in a slash is a subfolder.
        """

        def within(parts: list[str]) -> str:
            name = f"projects/_/buckets/{parts[0]}"
            if only:
                return " || ".join(_matches(f"{name}/objects/{parts[1]}{key}") for key in only)
            # Permission to list is checked on the bucket, so the account can see the names of all
            # its objects.
            return f'resource.name == "{name}" || {_starts_with([f"{name}/objects/{parts[1]}"])}'

        parts = pulumi.Output.from_input(place).apply(lambda text: f"{text}/".split("/", 1))
        condition = {"title": what, "expression": parts.apply(within)}
        self._grant(gcp.storage.BucketIAMMember, what, role, bucket=parts[0], condition=condition)

    def _on_zone(self, parts: pulumi.Output[list[str]]) -> None:
        project = pulumi.Output.all(parts, self._project).apply(
            lambda known: known[0][1] if len(known[0]) > 1 else known[1]
        )
        # The role is made in the zone's project, since a custom role can be granted only in its
        # own.
        role = self._role("record", RECORD, project)
        kind = gcp.dns.DnsManagedZoneIamMember
        self._grant(kind, "record", role, project=project, managed_zone=parts[-1])


def _matches(name: str) -> str:
    return _starts_with([name]) if name.endswith("/") else f'resource.name == "{name}"'


def _starts_with(prefixes: Iterable[str]) -> str:
    return " || ".join(f'resource.name.startsWith("{prefix}")' for prefix in prefixes)


def member_role(
    scope: Scope,
    spec: GcpSpec,
    network: Network,
    store_url: pulumi.Output[str],
    secrets: Mapping[str, pulumi.Input[str]],
    dns_zone: pulumi.Input[str] | None,
) -> MemberRole:
    mirror: Any = spec.shared.mirror
    if isinstance(mirror, pulumi.Output):
        # The grant must be declared before the URL is known. If that turns out not to be gs://, the
        # grant is on the store, which members can read anyway.
        mirror = mirror.apply(lambda known: known if known.startswith("gs://") else store_url)
    elif not mirror.startswith("gs://"):
        mirror = None
    needs = {
        "cluster_id": scope.cluster_id,
        "topology": spec.machines.topology.value,
        "zones": network.zones,
        "store_url": store_url,
        "secrets": secrets,
        "dns_zone": dns_zone,
        "mirror": mirror,
        "copy_to": spec.shared.copy_by_own_identity,
    }
    return MemberRole(scope.name, cast(MemberRoleArgs, needs), scope.child())


def shorten(identity: str) -> str:
    """Cut a cluster's ID to the 30 characters of a service account's name, keeping its suffix."""
    name, _, suffix = identity.rpartition("-")
    return f"{name[: 29 - len(suffix)].rstrip('-')}-{suffix}"
