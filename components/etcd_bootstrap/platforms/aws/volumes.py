"""EBS volumes: whether they exist, and taking a member's own."""

from __future__ import annotations

import os
from collections.abc import Collection
from xml.etree.ElementTree import Element

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats.machine import Existence
from etcd_bootstrap.net.aws import Session, text
from etcd_bootstrap.platforms.aws import options
from etcd_bootstrap.platforms.aws.instances import STUCK, filters

DEVICES = "/dev"
_DELETED = ("deleting", "deleted")


def look_up(session: Session, ids: Collection[str]) -> dict[str, Existence]:
    existences = dict.fromkeys(ids, Existence.NOT_FOUND)
    for key, volume in _describe(session, ids).items():
        deleted = text(volume, "status") in _DELETED
        existences[key] = Existence.DESTROYED if deleted else Existence.EXISTS
    return existences


def devices(volume: str) -> list[str]:
    """Return the paths at which the volume appears on a Nitro instance, and on an older one.

    Only the first path proves which volume it is.
    """
    return [
        f"{DEVICES}/disk/by-id/nvme-Amazon_Elastic_Block_Store_{volume.replace('-', '')}",
        f"{DEVICES}/xvd{options.DATA_DEVICE[-1]}",
    ]


def attach(session: Session, volume: str, instance: str) -> None:
    """Attach the volume to the instance, unless it is attached there already.

    This never detaches it from another instance: the attachment is what keeps two machines from
    running the same member.
    """
    if os.path.exists(devices(volume)[0]):
        return
    found = _describe(session, [volume]).get(volume)
    if found is None or text(found, "status") in _DELETED:
        raise PlatformError(
            f"this member's volume {volume} no longer exists: "
            "run `pulumi up --refresh` to declare a new one"
        )
    if text(found, "status") == "error":
        raise PlatformError(
            f"AWS reports that this member's volume {volume} has failed: "
            "delete it, and run `pulumi up --refresh` to declare a new one"
        )
    for attachment in found.iterfind("attachmentSet/item"):
        attached_to, status = attachment.findtext("instanceId"), attachment.findtext("status")
        if attached_to == instance and status in ("attaching", "attached"):
            return
        if status != "detached":
            raise PlatformError(
                f"this member's volume {volume} is still attached to {attached_to}{STUCK}"
            )
    parameters = {"VolumeId": volume, "InstanceId": instance, "Device": options.DATA_DEVICE}
    session.query("ec2:AttachVolume", parameters)


def _describe(session: Session, ids: Collection[str]) -> dict[str, Element]:
    if not ids:
        return {}
    listed = session.listing("ec2:DescribeVolumes", filters({"volume-id": ids}), "volumeSet")
    return {text(volume, "volumeId"): volume for volume in listed}
