import json

import parliament
import pytest
from moto.iam.access_control import IAMPolicy, PermissionResult

from etcd_bootstrap.platforms.aws.options import PERMISSIONS
from pulumi_etcd.aws.policy import Needs, policy
from tests.lab.aws import iam
from tests.lab.aws.calls import Call
from tests.support.aws.mocks import ACCOUNT, KEY, REGION, TARGET_GROUP

FEATURES = {
    "record": {"zone_id": "Z1", "record": "main.example.com"},
    "target_group": {"target_group_arn": TARGET_GROUP},
    "mirror": {"mirror": "s3://mirror/etcd"},
}
EVERYTHING = {
    **{key: value for feature in FEATURES.values() for key, value in feature.items()},
    "prefix": "etcd/main",
    "kms_key_arn": KEY,
    "session_manager": True,
    "copy_to": f"s3://second/etcd?kms_key={KEY}",
}


def made(topology="stable", **needs):
    return policy(Needs("aws", REGION, ACCOUNT, "main-01", topology, "store", **needs))


def allowed(document):
    statements = [s for s in document["Statement"] if s["Effect"] == "Allow"]
    return {action: statement for statement in statements for action in statement["Action"]}


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("topology", ["stable", "elastic"])
def test_it_allows_the_calls_of_what_is_switched_on_and_no_others(topology, feature):
    wanted = [p for name in ("always", topology, feature) for p in PERMISSIONS[name].values()]
    wanted += [["kms:CreateGrant"]] * (topology == "stable")  # EC2 asks for it, not the agent.
    assert set(allowed(made(topology, **FEATURES[feature]))) == {
        action for permission in wanted for action in permission
    }


@pytest.mark.parametrize("topology", ["stable", "elastic"])
def test_only_calls_that_aws_cannot_scope_take_any_resource(topology):
    for action, statement in allowed(made(topology, **EVERYTHING)).items():
        unscoped = ":Describe" in action or action.startswith("ssm")
        assert (statement["Resource"] == "*") == unscoped, action


@pytest.mark.parametrize(
    ("action", "resource", "permitted"),
    [
        ("s3:PutObject", "store/etcd/main/record.json", True),
        ("s3:GetObject", "store/etcd/main/settings.json", True),
        ("s3:PutObject", "store/etcd/main/settings.json", False),
        ("s3:PutObject", "store/etcd/main/agent/1.pyz", False),
        ("s3:PutObject", "store/etcd/main/orders.json", False),
        ("s3:DeleteObject", "store/etcd/main/orders.json", False),
        ("s3:PutObject", "store/etcd/main/seed.db", False),
        ("s3:PutObject", "store/etcd/main/anything-else.json", False),
        ("s3:PutObject", "store/etcd/main/founded.json", True),
        ("s3:PutObject", "store/etcd/main/status/main-0.json", True),
        ("s3:PutObject", "store/etcd/main/members/main-0/a.json", True),
        ("s3:DeleteObject", "store/etcd/main/backups/1.db", True),
        ("s3:GetObject", "store/etcd/main2/backups/1.db", False),
        ("s3:DeleteObjectVersion", "store/etcd/main/backups/1.db", False),
        ("s3:PutObject", "second/etcd/backups/1.db", True),
        ("s3:DeleteObject", "second/etcd/members/log/1.log", True),
        ("s3:PutObject", "second/etcd/settings.json", False),
        ("s3:GetObject", "second/other/backups/1.db", False),
        ("secretsmanager:GetSecretValue", "main-01/member/main-7-AbCdEf", True),
        ("secretsmanager:GetSecretValue", "main-01/client/app-AbCdEf", False),
        ("secretsmanager:GetSecretValue", "main-012/member/main-0-AbCdEf", False),
    ],
)
def test_a_member_reaches_only_its_own_clusters_data(action, resource, permitted):
    secrets = f"arn:aws:secretsmanager:{REGION}:{ACCOUNT}:secret:pulumi-etcd/"
    arn = ("arn:aws:s3:::" if action.startswith("s3") else secrets) + resource
    result = IAMPolicy(json.dumps(made(**EVERYTHING))).is_action_permitted(action, arn)
    assert (result == PermissionResult.PERMITTED) == permitted


@pytest.mark.parametrize(
    ("action", "resource"),
    [
        ("s3:PutObject", "store/orders.json"),
        ("s3:DeleteObjectVersion", "store/backups/1.db"),
        ("s3:PutLifecycleConfiguration", "store"),
        ("s3:PutBucketVersioning", "store"),
    ],
)
def test_a_wide_policy_of_the_users_does_not_open_the_way_back(action, resource):
    wide, call = {"Effect": "Allow", "Action": "s3:*", "Resource": "*"}, f"arn:aws:s3:::{resource}"
    assert iam.allows([wide], Call(action, {call: {}}))
    assert not iam.allows([wide, *made()["Statement"]], Call(action, {call: {}}))


@pytest.mark.parametrize("topology", ["stable", "elastic"])
def test_parliament_finds_nothing(topology):
    findings = parliament.analyze_policy_string(json.dumps(made(topology, **EVERYTHING))).findings
    assert [(finding.issue, finding.detail) for finding in findings] == []
