"""What IAM would be asked about a request: the action, and each resource with its context."""

import json
import re
from dataclasses import dataclass
from xml.etree import ElementTree

from moto.s3.models import s3_backends
from moto.secretsmanager.models import secretsmanager_backends

from tests.lab.aws.simulator import ACCOUNT, REGION

_EC2_RESOURCES = {
    "InstanceId": "instance",
    "VolumeId": "volume",
    "NetworkInterfaceId": "network-interface",
}
_OF_BUCKET = {
    ("GET", ""): "ListBucket",
    ("GET", "versions"): "ListBucketVersions",
    ("DELETE", ""): "DeleteBucket",
    ("DELETE", "lifecycle"): "PutLifecycleConfiguration",
    ("DELETE", "policy"): "DeleteBucketPolicy",
    ("PUT", "lifecycle"): "PutLifecycleConfiguration",
    ("PUT", "policy"): "PutBucketPolicy",
    ("PUT", "versioning"): "PutBucketVersioning",
}
"""By method and subresource. Any other raises."""


@dataclass(frozen=True)
class Call:
    action: str
    resources: dict
    """The condition keys of each ARN. Every one of them must be allowed."""


def read(simulator, request, body):
    service = re.search(r"/([a-z0-9]+)/aws4_request", request.headers["Authorization"])[1]
    if service == "s3":
        return _s3(request)
    if service == "route53":
        return _route53(request, body)
    if service == "secretsmanager":
        wanted = json.loads(body)["SecretId"]
        secret = secretsmanager_backends[ACCOUNT][REGION].secrets.get(wanted)
        action = request.headers["X-Amz-Target"].replace(".", ":")
        return Call(action, {secret.arn if secret else wanted: {}})
    form = request.form
    action = f"{service}:{form['Action']}"
    if form["Action"].startswith("Describe"):
        return Call(action, {"*": {}})
    if service == "ec2":
        return Call(action, dict(_ec2_resources(simulator, form)))
    if service == "autoscaling":
        return Call(action, dict(_groups(simulator, form)))
    return Call(action, {form["TargetGroupArn"]: {}})


def implied(simulator, call):
    """What EC2 or S3 then asks of KMS in the caller's name. AWS's own keys allow that to anyone."""
    if key := _key_of_object(call):
        action = "kms:Decrypt" if call.action.startswith("s3:Get") else "kms:GenerateDataKey"
        return [Call(action, {key: {"kms:ViaService": f"s3.{REGION}.amazonaws.com"}})]
    if call.action != "ec2:AttachVolume" or not simulator.account.default_key:
        return []
    context = {"kms:GrantIsForAWSResource": "true", "kms:ViaService": f"ec2.{REGION}.amazonaws.com"}
    return [Call("kms:CreateGrant", {simulator.account.default_key: context})]


def _key_of_object(call):
    """The KMS key under which the object was stored, or with which its bucket would store it."""
    if call.action not in ("s3:GetObject", "s3:PutObject"):
        return None
    name, _, key = next(iter(call.resources)).removeprefix("arn:aws:s3:::").partition("/")
    bucket = s3_backends[ACCOUNT]["aws"].buckets.get(name)
    if call.action == "s3:GetObject":
        return bucket and getattr(bucket.keys.get(key), "kms_key_id", None)
    rule = ((bucket and bucket.encryption) or {}).get("Rule", {})
    return rule.get("ApplyServerSideEncryptionByDefault", {}).get("KMSMasterKeyID")


def _s3(request):
    bucket, _, key = request.path[1:].partition("/")
    if not key:
        context = {"s3:prefix": request.args["prefix"]} if "prefix" in request.args else {}
        part = next((name for name in request.args if (request.method, name) in _OF_BUCKET), "")
        return Call(f"s3:{_OF_BUCKET[request.method, part]}", {f"arn:aws:s3:::{bucket}": context})
    action = {"GET": "GetObject", "HEAD": "GetObject", "PUT": "PutObject", "POST": "PutObject"}.get(
        request.method, "AbortMultipartUpload" if "uploadId" in request.args else "DeleteObject"
    )
    action += "Version" * ("versionId" in request.args)
    return Call(f"s3:{action}", {f"arn:aws:s3:::{bucket}/{key}": {}})


def _route53(request, body):
    zone = f"arn:aws:route53:::hostedzone/{request.path.split('/')[3]}"
    if request.method == "GET":
        return Call("route53:GetHostedZone", {zone: {}})
    changes = ElementTree.fromstring(body)
    keys = {"NormalizedRecordNames": "Name", "RecordTypes": "Type", "Actions": "Action"}
    context = {
        f"route53:ChangeResourceRecordSets{key}": [
            element.text.rstrip(".") for element in changes.iterfind(f".//{{*}}{tag}")
        ]
        for key, tag in keys.items()
    }
    return Call("route53:ChangeResourceRecordSets", {zone: context})


def _ec2_resources(simulator, form):
    for field, kind in _EC2_RESOURCES.items():
        if key := form.get(field):
            arn = f"arn:aws:ec2:{REGION}:{ACCOUNT}:{kind}/{key}"
            yield arn, _tags("ec2", simulator.ec2.tags.get(key, {}))


def _groups(simulator, form):
    name = form.get("AutoScalingGroupName")
    if not name:
        name = simulator.ec2.get_instance(form["InstanceId"]).autoscaling_group.name
    group = simulator.autoscaling.autoscaling_groups.get(name)
    if group:
        yield group.arn, _tags("autoscaling", {tag["Key"]: tag["Value"] for tag in group.tags})


def _tags(service, tags):
    return {f"{s}:ResourceTag/{key}": tags[key] for s in ("aws", service) for key in tags}
