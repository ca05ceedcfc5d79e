"""Where moto differs from AWS in a way that a cluster's stack meets."""

import functools
import json
from xml.etree import ElementTree

from moto.autoscaling.models import AutoScalingBackend
from moto.ec2.models.elastic_block_store import EBSBackend
from moto.ec2.models.launch_templates import LaunchTemplate
from moto.ec2.utils import parse_user_data
from moto.iam.access_control import IAMPolicy, PermissionResult
from moto.moto_server.werkzeug_app import DomainDispatcherApplication
from moto.s3.models import FakeBucket
from moto.s3.responses import S3Response

from tests.support.aws.repeats import answer_once

_set_protection = AutoScalingBackend.set_instance_protection
_create_version = LaunchTemplate.create_version
_create_volume = EBSBackend.create_volume
_put_bucket = S3Response._bucket_response_put


@functools.cache
def correct():
    """Call it in the process that runs moto."""
    AutoScalingBackend.set_instance_protection = _protect_or_drain
    DomainDispatcherApplication.__call__ = answer_once
    FakeBucket.get_permission = _permission
    EBSBackend.create_volume = _create_sized_volume
    LaunchTemplate.create_version = _create_usable_version
    S3Response._bucket_response_put = _put_bucket_with_tags


def _protect_or_drain(backend, group_name, *more, **named):
    """A group that is being emptied ends an instance once that is no longer protected."""
    _set_protection(backend, group_name, *more, **named)
    if not (group := backend.autoscaling_groups[group_name]).desired_capacity:
        group.set_desired_capacity(0)


def _permission(bucket, action, resource):
    """moto ignores conditions, so a bucket that denies plain HTTP would deny everything."""
    if bucket.policy is None:
        return PermissionResult.NEUTRAL
    policy = json.loads(bucket.policy)
    plain_http = {"Bool": {"aws:SecureTransport": "false"}}
    policy["Statement"] = [s for s in policy["Statement"] if s.get("Condition") != plain_http]
    return IAMPolicy(json.dumps(policy)).is_action_permitted(action, resource)


def _create_usable_version(template, data, description):
    """moto mixes a template's own tags into its data, and cannot launch from a second version."""
    tags = data.get("TagSpecifications", [])
    data["TagSpecifications"] = [tag for tag in tags if tag["ResourceType"] != "launch-template"]
    if type(data.get("UserData")) is str:
        data["UserData"] = parse_user_data(data["UserData"])
    return _create_version(template, data, description)


def _put_bucket_with_tags(response, request, bucket_name, querystring):
    """moto drops the tags of CreateBucket."""
    answer = _put_bucket(response, request, bucket_name, querystring)
    if not querystring and response.body:
        tags = ElementTree.fromstring(response.body).iterfind("{*}Tags/{*}Tag")
        if given := {tag.findtext("{*}Key"): tag.findtext("{*}Value") for tag in tags}:
            response.backend.put_bucket_tagging(bucket_name, given)
    return answer


def _create_sized_volume(backend, size, *more, **named):
    """AWS gives a root volume the size of its image's."""
    if size is None and not named.get("snapshot_id"):
        size = 8
    return _create_volume(backend, size, *more, **named)
