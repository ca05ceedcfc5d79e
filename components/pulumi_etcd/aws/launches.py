"""What Auto Scaling and the consoles know of machines that have not spoken."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Mapping
from typing import Any

from etcd_bootstrap.net.server_clock import date_of
from etcd_bootstrap.platforms.aws.options import MEMBER_TAG
from pulumi_etcd.resources import arrivals
from pulumi_etcd.resources.arrivals import Arrival
from pulumi_etcd.store.aws_credentials import Refused, calling, client

_RECENT = 120.0
_KEY = "enable the disks' KMS key, and let AWSServiceRoleForAutoScaling use it"
_CAUSES = {
    "vcpu": ("raise the region's On-Demand vCPU quota in Service Quotas", arrivals.AT_ONCE),
    "not supported in your requested availability zone": (
        "choose another instance_type",
        arrivals.AT_ONCE,
    ),
    "free tier": ("choose an instance_type that the account's plan allows", arrivals.AT_ONCE),
    "kms": (_KEY, arrivals.RETRIED),
    # All that EC2 says, at times, of a key that may not be used.
    "client error on launch": (_KEY, arrivals.RETRIED),
    "capacity": ("choose another instance_type or zone", arrivals.RETRIED),
}
"""By words of the activity's message: the fix, and the patience."""


class AwsLaunches:
    def read(self, address: Mapping[str, Any], heard: Collection[str]) -> list[Arrival]:
        found = []
        with calling():
            scaling, ec2 = client(address, "autoscaling"), client(address, "ec2")
            groups = scaling.describe_auto_scaling_groups(AutoScalingGroupNames=address["groups"])
            for group in groups["AutoScalingGroups"]:
                tags = {tag["Key"]: tag["Value"] for tag in group["Tags"]}
                member = tags.get(MEMBER_TAG)
                states = {one["InstanceId"]: one["LifecycleState"] for one in group["Instances"]}
                running = [key for key, state in states.items() if state == "InService"]
                for key in sorted(set(running) - set(heard)):
                    found.append(arrivals.from_console(member or key, key, _console(ec2, key)))
                if len(running) < group["DesiredCapacity"]:
                    pending = [key for key, state in states.items() if state.startswith("Pending")]
                    trouble, patience = _failure(scaling, group["AutoScalingGroupName"])
                    name, key = member or "a machine", min(pending, default="")
                    found.append(Arrival(name, key, False, trouble, patience))
        return found


def _console(ec2: Any, instance: str) -> str:
    """Only Nitro instances give the latest, and none gives any just after its launch."""
    for latest in (True, False):
        try:
            with calling():
                return str(
                    ec2.get_console_output(InstanceId=instance, Latest=latest).get("Output", "")
                )
        except Refused as refusal:
            if refusal.denied:
                raise
    return ""


def _failure(scaling: Any, group: str) -> tuple[str, float]:
    """Of the latest activity that has ended."""
    listed = scaling.describe_scaling_activities(AutoScalingGroupName=group, MaxRecords=20)
    with contextlib.suppress(StopIteration):
        ends = ("Successful", "Failed", "Cancelled")
        last = next(one for one in listed["Activities"] if one["StatusCode"] in ends)
        if last["StatusCode"] != "Successful":
            message = last.get("StatusMessage", "").rstrip(". ")
            known = (cause for words, cause in _CAUSES.items() if words in message.lower())
            fix, patience = next(known, ("see the group's activities", arrivals.RETRIED))
            # Auto Scaling tries less and less often, and the cause may be mended by now.
            now = date_of(listed["ResponseMetadata"]["HTTPHeaders"]) or time.time()
            old = now - last.get("EndTime", last["StartTime"]).timestamp() > _RECENT
            said = f'Auto Scaling cannot launch it: "{message}". The fix: {fix}'
            return said, arrivals.NEVER if old else patience
    return "", arrivals.NEVER
