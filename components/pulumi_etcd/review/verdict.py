"""What the steps of `pulumi preview --json --show-sames` mean for each cluster."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pulumi_etcd.resources import adopting


class Impact(enum.IntEnum):
    """How much a change disturbs a cluster, from least to most."""

    NOTHING = enum.auto()
    CREATION = enum.auto()
    RESIZE = enum.auto()
    RESTART = enum.auto()
    REPLACEMENT = enum.auto()
    FINISH = enum.auto()
    LOSS = enum.auto()


_CLUSTER = re.compile(r"pulumi-etcd:\w+:EtcdCluster")
_OURS = re.compile(r"^(pulumi-python:dynamic/etcd|pulumi-etcd:index):")
_VM = "vsphere:index/virtualMachine:VirtualMachine"
_OF_ONE_MEMBER = {
    "aws:ebs/volume:Volume": "a member's disk",
    "aws:autoscaling/group:Group": "a group, with its machines",
    "gcp:compute/disk:Disk": "a member's disk",
    "DataDisk": "a member's disk",
}
"""Resource types that hold a member's data. Deleting one is no loss if a shrink removes that
member."""
_OF_THE_CLUSTER = {
    "aws:s3/bucket:Bucket": "the store, with the backups",
    "aws:kms/key:Key": "the key of the store, without which no backup can be read",
    "gcp:storage/bucket:Bucket": "the store, with the backups",
    "gcp:compute/regionInstanceGroupManager:RegionInstanceGroupManager": "the group of machines",
    "LocalMembers": "the members",
    "LocalIssuer": "the CA",
}
"""Resource types whose deletion or replacement is a loss for the whole cluster."""


@dataclass(frozen=True)
class Step:
    op: str
    urn: str
    parent: str
    old: Mapping[str, Any]
    new: Mapping[str, Any]

    @property
    def type(self) -> str:
        return self.urn.split("::")[2].rpartition("$")[2]

    @property
    def kind(self) -> str:
        """The type, or for a resource of ours its bare name, which is the same in any language."""
        return _OURS.sub("", self.type)

    @property
    def name(self) -> str:
        return self.urn.split("::", 3)[3]

    @property
    def changes(self) -> bool:
        return self.op not in ("same", "read")

    def differs(self, key: str) -> bool:
        """Return whether an input changes. A value that is not known yet counts as changed."""
        return key in self.old and key in self.new and self.old[key] != self.new[key]


@dataclass(frozen=True)
class Verdict:
    cluster: str
    impact: Impact
    reasons: tuple[str, ...]
    """The reasons quote only names, sizes and versions, so they reveal no secret."""


def read_steps(preview: Mapping[str, Any]) -> list[Step]:
    steps = []
    for step in preview.get("steps") or ():
        old, new = step.get("oldState") or {}, step.get("newState") or {}
        # One replacement is listed as up to three steps.
        op = "replace" if "replace" in step["op"] else step["op"]
        parent = (new or old).get("parent", "")
        steps.append(Step(op, step["urn"], parent, old.get("inputs", {}), new.get("inputs", {})))
    return list({step.urn: step for step in steps}.values())


def verdicts(steps: Sequence[Step]) -> list[Verdict]:
    parents = {step.urn: step.parent for step in steps}

    def under(cluster: Step, urn: str) -> bool:
        return bool(urn) and (urn == cluster.urn or under(cluster, parents.get(urn, "")))

    judged = []
    for cluster in (step for step in steps if _CLUSTER.fullmatch(step.type)):
        own = [step for step in steps if under(cluster, step.parent)]
        found = sorted(_findings(cluster, own), key=lambda finding: -finding[0])
        impact = found[0][0] if found else Impact.NOTHING
        judged.append(Verdict(cluster.name, impact, tuple(reason for _, reason in found)))
    return judged


def _findings(cluster: Step, steps: Sequence[Step]) -> Iterator[tuple[Impact, str]]:
    if cluster.op == "create":
        yield Impact.CREATION, "it starts empty, or from its seed"
        return
    if cluster.op == "delete":
        yield Impact.LOSS, "the cluster is removed from the stack, or renamed"
        return
    change = next((step for step in steps if step.kind == "Change"), None)
    old_size = change.old.get("size") if change else None
    new_size = change.new.get("size") if change else None
    leavers = set()
    if old_size and new_size and old_size != new_size:
        yield Impact.RESIZE, f"it goes from {old_size:g} to {new_size:g} members, one at a time"
        leavers = set(range(int(new_size), int(old_size)))
    for step in steps:
        yield from _losses(cluster, step, leavers)
        yield from _rolls(step)
        if step.kind == "Guard" and adopting.begins_finish(step.old, step.new):
            yield Impact.FINISH, "the old members are removed for good, and the new may restart"


def _losses(cluster: Step, step: Step, leavers: set[int]) -> Iterator[tuple[Impact, str]]:
    """Yield any loss of data in a step. `leavers` has the member indexes that a shrink drops."""
    what = {**_OF_ONE_MEMBER, **_OF_THE_CLUSTER}.get(step.kind)
    index = re.match(rf"{re.escape(cluster.name)}-(\d+)", step.name)
    has_left = step.op == "delete" and index is not None and int(index[1]) in leavers
    if what and step.op in ("delete", "replace") and not has_left:
        yield Impact.LOSS, f"it would {step.op} {what} ({step.name})"
    is_ca = step.type.endswith(":PrivateKey") and step.name.startswith(f"{cluster.name}-ca-")
    if is_ca and step.op == "replace":
        yield Impact.LOSS, f"it would replace the CA's key ({step.name})"


def _rolls(step: Step) -> Iterator[tuple[Impact, str]]:
    """Yield each restart, replacement of machines or renewal that a step causes."""
    if step.kind == "Guard" and step.differs("version"):
        yield Impact.RESTART, f"etcd goes from {step.old['version']} to {step.new['version']}"
    elif step.kind == "Change":
        if step.differs("etcd"):
            yield Impact.RESTART, "etcd's settings change"
        if step.differs("template"):
            yield Impact.REPLACEMENT, "the machines' image, type or other fixed setting changes"
    elif step.kind == "Renewal":
        if step.old and step.new and _trusted(step.old) != _trusted(step.new):
            yield Impact.RESTART, "the trusted CAs change"
        if step.op == "update":
            yield Impact.NOTHING, "certificates are renewed in place"
    elif step.kind == "Revocations" and step.differs("revocations"):
        yield Impact.RESTART, "certificates are revoked, and their open connections must end"
    elif step.name.endswith("-root-secret") and step.op in ("create", "replace"):
        yield Impact.RESTART, "the key that signs the clients' tokens is new"
    elif step.type.endswith(":PrivateKey") and step.op == "replace":
        yield Impact.RESTART, f"the certificates of the key {step.name} are revoked"
    elif step.kind == "Authority" and step.differs("cert") and not step.differs("of"):
        if "of" in step.new:
            yield Impact.RESTART, "the CA's certificate nears its end, and is reissued"
    elif step.type.endswith(":SelfSignedCert") and step.op == "replace":
        yield Impact.RESTART, "the CA's certificate is reissued"
    elif step.type == _VM and step.op == "replace":
        yield Impact.REPLACEMENT, f"the machine {step.name} is replaced"
    elif step.type == _VM and (step.differs("numCpus") or step.differs("memory")):
        yield Impact.RESTART, f"the machine {step.name} is resized"


def _trusted(inputs: Mapping[str, Any]) -> list[set[str]]:
    """Return the sets of CAs that a `Renewal` trusts, for clients and for peers, in no order."""
    return [{str(sorted(ca.items())) for ca in inputs[key]} for key in ("ca", "peer_ca")]
