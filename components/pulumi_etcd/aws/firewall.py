"""Security groups. Each rule is a resource, so that users can add their own beside them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pulumi
import pulumi_aws as aws

from pulumi_etcd.arguments import values
from pulumi_etcd.arguments.reader import Reader
from pulumi_etcd.aws import identifiers
from pulumi_etcd.cluster.scope import Scope

Sources = Mapping[str, Mapping[str, Any]]
"""The sources of ingress rules. Each key goes into a rule's name, and its value holds the
provider's argument for that source."""


def read_sources(reader: Reader, who: str) -> Sources:
    """Read the arguments `<who>_cidrs` and `<who>_security_group_ids`."""
    kinds = (
        ("cidrs", "cidr_ipv4", values.ipv4_network),
        ("security_group_ids", "referenced_security_group_id", identifiers.security_group),
    )
    sources = {}
    for suffix, field, parse in kinds:
        # A rule is named after its value where that is known. If it were named by position,
        # reordering the list would briefly duplicate a rule, and AWS refuses duplicates.
        for index, value in enumerate(reader.inputs(f"{who}_{suffix}", parse)):
            sources[value if isinstance(value, str) else f"{suffix}-{index}"] = {field: value}
    return sources


def group_source(key: str, group_id: pulumi.Input[str]) -> Sources:
    return {key: {"referenced_security_group_id": group_id}}


class Firewall:
    def __init__(self, scope: Scope, name: str, vpc_id: pulumi.Input[str], what: str) -> None:
        self._scope, self._name = scope, name
        # A changed description replaces the group.
        self.id = aws.ec2.SecurityGroup(
            name, vpc_id=vpc_id, description=what, **scope.tagged(name)
        ).id
        self.rules: list[pulumi.Resource] = [
            aws.vpc.SecurityGroupEgressRule(
                name,
                security_group_id=self.id,
                description="Outbound",
                ip_protocol="-1",
                cidr_ipv4="0.0.0.0/0",
                **scope.tagged(),
            )
        ]

    def admit(self, purpose: str, sources: Sources, port: int, last: int | None = None) -> None:
        """Let each source reach `port`, or the ports from `port` to `last`."""
        for key, source in sources.items():
            rule = aws.vpc.SecurityGroupIngressRule(
                f"{self._name}-{purpose}-{key}",
                security_group_id=self.id,
                description=f"etcd: {purpose}",
                ip_protocol="tcp",
                from_port=port,
                to_port=last or port,
                **self._scope.tagged(),
                **source,
            )
            self.rules.append(rule)
