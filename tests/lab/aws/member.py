"""The simulated S3, as whoever holds a member's credentials finds it."""

import contextlib
import json
import urllib.request

import boto3
import botocore.config
import pytest
from botocore.exceptions import ClientError
from moto.iam.aws_managed_policies import aws_managed_policies_data

from tests.lab.aws.simulator import REGION


@contextlib.contextmanager
def credentials(cluster, machine):
    """A client with what the lab's metadata service gives this machine.

    What it is denied, and what it is allowed, is not held against the agents.
    """
    environment = cluster.lab.environment
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(path, method="GET", headers=()):
        url = f"{environment['AWS_EC2_METADATA_SERVICE_ENDPOINT']}/latest/{path}"
        with direct.open(urllib.request.Request(url, None, dict(headers), method=method)) as reply:
            return reply.read().decode()

    def fetch():
        token = {"X-aws-ec2-metadata-token": ask("api/token", "PUT")}
        roles = "meta-data/iam/security-credentials/"
        return json.loads(ask(roles + ask(roles, headers=token), headers=token))

    with _client(cluster, machine.call(fetch)) as s3:
        yield s3


@contextlib.contextmanager
def read_only(cluster):
    """Not a member, but a role with AWS's managed policy `ReadOnlyAccess`, as moto has its text."""
    policy = json.loads(aws_managed_policies_data)["ReadOnlyAccess"]["Document"]
    with cluster.cloud.simulator.lock:
        iam = cluster.cloud.simulator.iam
        iam.create_role("auditor", "{}", "/", None, "", [], None).policies["all"] = json.dumps(
            policy
        )
    with _client(cluster, json.loads(cluster.cloud.endpoints.credentials("auditor"))) as s3:
        yield s3


@contextlib.contextmanager
def _client(cluster, given):
    environment, endpoints = cluster.lab.environment, cluster.cloud.endpoints
    session = boto3.Session(given["AccessKeyId"], given["SecretAccessKey"], given["Token"], REGION)
    config = botocore.config.Config(proxies={}, request_checksum_calculation="when_required")
    assert endpoints.denied == []
    allowed = list(endpoints.allowed)
    s3 = session.client("s3", endpoint_url=environment["AWS_ENDPOINT_URL"], config=config)
    yield _Inside(cluster.lab.sandbox, s3)
    endpoints.denied, endpoints.allowed = [], allowed


class _Inside:
    """Makes each of a client's calls on the lab's network."""

    def __init__(self, sandbox, client):
        self._sandbox, self._client = sandbox, client

    def __getattr__(self, name):
        def call(**arguments):
            with self._sandbox.inside():
                return getattr(self._client, name)(**arguments)

        return call


def try_what_is_forbidden(s3, operator, bucket, prefix):
    def refused(call, **arguments):
        with pytest.raises(ClientError, match="AccessDenied"):
            call(Bucket=bucket, **arguments)

    def backups():
        return operator.list_object_versions(Bucket=bucket, Prefix=f"{prefix}backups/")["Versions"]

    agents = s3.list_objects_v2(Bucket=bucket, Prefix=f"{prefix}agent/")["Contents"]
    others = ("settings.json", "orders.json", "seed.db", "agent/new.pyz", "record.json.bak")
    for key in (*(one["Key"] for one in agents), *(prefix + key for key in others)):
        refused(s3.put_object, Key=key, Body=b"mine")
        refused(s3.create_multipart_upload, Key=key)
        refused(s3.delete_object, Key=key)
    for version in backups():
        refused(s3.delete_object, Key=version["Key"], VersionId=version["VersionId"])
    at_once = {
        "Status": "Enabled",
        "Filter": {},
        "NoncurrentVersionExpiration": {"NoncurrentDays": 1},
    }
    refused(s3.put_bucket_lifecycle_configuration, LifecycleConfiguration={"Rules": [at_once]})
    refused(s3.put_bucket_versioning, VersioningConfiguration={"Status": "Suspended"})
    refused(s3.put_bucket_policy, Policy="{}")
    refused(s3.delete_bucket_policy)
    refused(s3.delete_bucket)


def delete_every_backup(s3, bucket, prefix):
    """It spoils the newest first, so that the last version is not the one to recover."""
    listed = s3.list_objects_v2(Bucket=bucket, Prefix=f"{prefix}backups/")["Contents"]
    s3.put_object(Bucket=bucket, Key=listed[-1]["Key"], Body=b"spoilt")
    log = s3.list_objects_v2(Bucket=bucket, Prefix=f"{prefix}members/log/").get("Contents", [])
    for one in (*listed, *log):
        s3.delete_object(Bucket=bucket, Key=one["Key"])
