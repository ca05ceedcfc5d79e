"""The account through which `elastic` members find each other."""

from __future__ import annotations

from typing import Any

import pulumi
import pulumi_vsphere as vsphere

from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.platforms.vsphere.soap import Login
from pulumi_etcd.arguments.spec import Spec
from pulumi_etcd.cluster.scope import Scope
from pulumi_etcd.store.self_hosted import unique_name
from pulumi_etcd.vsphere import vcenter
from pulumi_etcd.vsphere.placement import Placement
from pulumi_etcd.vsphere.spec import Discovery, VSphereSpec


def discovery(
    scope: Scope, spec: VSphereSpec, place: Placement
) -> tuple[pulumi.Input[str], list[pulumi.Resource]]:
    """Return the agents' vCenter login, and the resources that grant it access.

    Both are empty in `stable`.
    """
    if spec.discovery is None:
        return "", []
    access = [_grant(scope, spec.shared, spec.discovery, place)] if spec.discovery.grant else []
    return _login(scope, spec.discovery, place), access


def _grant(scope: Scope, spec: Spec, discovery: Discovery, place: Placement) -> pulumi.Resource:
    """Let the account read the cluster's folder, and nothing else."""
    role = vsphere.Role(
        f"{spec.name}-discovery",
        name=f"{unique_name(spec)}-discovery",
        # Reading needs no more: every role has System.Anonymous, System.View and System.Read.
        role_privileges=[],
        opts=scope.child(),
    )
    return vsphere.EntityPermissions(
        f"{spec.name}-discovery",
        entity_id=place.folder.id,
        entity_type="Folder",
        permissions=[
            {
                "user_or_group": pulumi.Output.from_input(discovery.user).apply(_principal),
                "is_group": False,
                "propagate": True,
                "role_id": role.id,
            }
        ],
        opts=scope.child(),
    )


def _login(scope: Scope, discovery: Discovery, place: Placement) -> pulumi.Output[str]:
    """Return the agents' `Login` document, as a secret."""

    def document(known: list[Any]) -> str:
        address, user, password, server, ca = known
        try:
            ours = vcenter.login(address)
        except AgentError as error:
            scope.fail(f"{error}.")
        if _principal(user).lower() == _principal(ours.user).lower():
            scope.fail(
                "discovery.user is the account that Pulumi itself uses. Every "
                "member would hold its password, and the read-only role would lock Pulumi out of "
                "the cluster's folder. Give the agents an account of their own."
            )
        account = Login(
            server or ours.server, user, password, ca, insecure=ours.insecure and not ca
        )
        return documents.dump(account).decode()

    given = (discovery.user, discovery.password, discovery.server, discovery.ca_cert)
    return pulumi.Output.all(place.address, *given).apply(document)


def _principal(user: str) -> str:
    """Return a user's name as vCenter lists it: `DOMAIN\\name`."""
    name, at, domain = user.rpartition("@")
    return f"{domain.upper()}\\{name}" if at else user
