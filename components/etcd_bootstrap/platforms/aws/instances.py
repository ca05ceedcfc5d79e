"""EC2 instances, as machines."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from etcd_bootstrap.formats.machine import Existence, Machine, Phase
from etcd_bootstrap.net.aws import Session, text
from etcd_bootstrap.platforms.aws import options

_PHASES = {
    "pending": Phase.STARTING,
    "running": Phase.RUNNING,
    "shutting-down": Phase.TERMINATING,
}
STUCK = (
    ": if its last instance stays shutting down, run `aws ec2 terminate-instances --force` on it"
)


@dataclass(frozen=True)
class Instance:
    machine: Machine
    """Its name is the instance's ID, and its host is the private DNS name."""
    terminated: bool
    member: str
    volume: str
    """The ID of the volume at the data device."""


def filters(values: Mapping[str, Collection[str]]) -> dict[str, str]:
    """Return the request parameters for these filters.

    IDs are looked up by filter too, since a request with a list of IDs fails as a whole if one of
    them is unknown.
    """
    parameters = {}
    for number, name in enumerate(values, 1):
        parameters[f"Filter.{number}.Name"] = name
        for place, value in enumerate(sorted(values[name]), 1):
            parameters[f"Filter.{number}.Value.{place}"] = value
    return parameters


def by_id(session: Session, ids: Collection[str]) -> dict[str, Instance]:
    found = _describe(session, {"instance-id": ids}) if ids else []
    return {instance.machine.id: instance for instance in found}


def by_member(session: Session, cluster_id: str) -> dict[str, Machine]:
    """Return the machine of each member, by the member's name.

    Of a member's several instances, the one with the volume counts, so a successor appears only
    once its predecessor has let the volume go. An instance that is shutting down can hold the
    volume for hours, and replacing the successor would not help.
    """
    # Only one attempt: the declared members can be listed without this call, and must not wait for
    # it.
    found = _describe(session, {f"tag:{options.CLUSTER_TAG}": [cluster_id]}, attempts=1)
    rank = [Phase.TERMINATING, Phase.STOPPED, Phase.STARTING, Phase.RUNNING]
    found.sort(key=lambda instance: (bool(instance.volume), rank.index(instance.machine.phase)))
    return {instance.member: instance.machine for instance in found if not instance.terminated}


def look_up(session: Session, ids: Collection[str]) -> dict[str, Existence]:
    existences = dict.fromkeys(ids, Existence.NOT_FOUND)
    for key, instance in by_id(session, ids).items():
        existences[key] = Existence.DESTROYED if instance.terminated else Existence.EXISTS
    return existences


def _describe(
    session: Session, values: Mapping[str, Collection[str]], attempts: int = 4
) -> list[Instance]:
    reservations = session.listing(
        "ec2:DescribeInstances", filters(values), "reservationSet", attempts
    )
    return [
        _instance(item)
        for reservation in reservations
        for item in reservation.iterfind("instancesSet/item")
    ]


def _instance(item: Element) -> Instance:
    key, state = text(item, "instanceId"), text(item, "instanceState/name")
    machine = Machine(
        name=key,
        host=item.findtext("privateDnsName", ""),
        storage_id=key,
        id=key,
        address=item.findtext("privateIpAddress", ""),
        zone=item.findtext("placement/availabilityZone", ""),
        phase=_PHASES.get(state, Phase.STOPPED),
    )
    member = item.findtext(f"tagSet/item[key='{options.MEMBER_TAG}']/value", "")
    mapping = f"blockDeviceMapping/item[deviceName='{options.DATA_DEVICE}']"
    volume = item.findtext(f"{mapping}/ebs/volumeId", "")
    return Instance(machine, state == "terminated", member, volume)
