"""checkov reads Terraform, so what the component declares is written out in that form."""

import json
import subprocess

import pytest

from tests.support.aws.mocks import KEY, cluster
from tests.support.bridge import install, mapping
from tests.support.bridge.terraform import Provider
from tools.folder import ROOT, TOOLS, lock, run

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]

_OWN_KEY = "Encrypted with AWS's key by default; kms_key_arn gives the user's own."
_ACCOUNT = "Where logs and events go is the account's choice, not a cluster's."
EXCEPTIONS = {
    "CKV_AWS_130": "The example VPC has no NAT, so its machines need addresses to fetch etcd. "
    "Security groups admit only the named clients; subnet_ids takes private subnets.",
    "CKV2_AWS_12": "Nothing that we make is put in the example VPC's default security group.",
    "CKV2_AWS_11": _ACCOUNT,
    "CKV_AWS_18": _ACCOUNT,
    "CKV2_AWS_62": _ACCOUNT,
    "CKV_AWS_91": "A network balancer logs only the TLS that it ends, and ours passes TLS through.",
    "CKV_AWS_150": "The balancer holds no data, and must go when registration changes.",
    "CKV2_AWS_64": "The key keeps the default policy, so that IAM decides who may restore.",
    "CKV_AWS_149": _OWN_KEY,
    "CKV_AWS_189": _OWN_KEY,
    "CKV2_AWS_57": "`pulumi up` renews the certificates. Rotating in AWS would need the CA's key.",
    "CKV_AWS_144": "A second region is the user's choice: bucket takes one that is replicated.",
    "CKV2_AWS_23": "The records hold the addresses of interfaces, which checkov does not follow.",
}
_BODIES = ("source", "content", "secretString", "userData")


def checkov():
    """In an environment of its own, since it pins many of our dependencies."""
    venv, uv = TOOLS / "checkov", ("sh", ROOT / "tools" / "uv.sh")
    with lock("checkov"):
        if not (venv / "bin" / "checkov").exists():
            run(*uv, "venv", "--no-project", "--clear", "--python", ROOT / ".venv", venv)
            run(*uv, "pip", "install", "--python", venv, "checkov~=3.2")
    return venv / "bin" / "checkov"


def hcl(fields, config, references):
    def expression(value):
        if isinstance(value, list):
            return f"[{', '.join(map(expression, value))}]"
        return references.get(str(value)) or json.dumps(value)

    for name, value in config.items():
        if "type" not in fields[name]:
            for block in filter(None, value if isinstance(value, list) else [value]):
                yield from (f"{name} {{", *hcl(fields[name]["fields"], block, references), "}")
        elif name.endswith("policy") and value:
            yield f"{name} = jsonencode({value})"
        elif value is not None:
            yield f"{name} = {expression(value)}"


def terraform(program, provider):
    ours = [resource for resource in program if resource.options.type.startswith("aws:")]
    schemas = [mapping.schema(provider, "resource", resource.options.type) for resource in ours]
    linked = {
        "Vpc": "vpc-{}",
        "SecurityGroup": "sg-{}",
        "Bucket": "id-{}",
        "LoadBalancer": "arn-of-{}",
    }
    references = {
        linked[resource.kind].format(resource.name): f"{schema['name']}.r{index}.id"
        for index, (resource, schema) in enumerate(zip(ours, schemas, strict=True))
        if resource.kind in linked
    }
    for index, (resource, schema) in enumerate(zip(ours, schemas, strict=True)):
        inputs = {key: value for key, value in resource.inputs.items() if key not in _BODIES}
        config = mapping.to_terraform(schema["fields"], inputs)
        yield f'resource "{schema["name"]}" "r{index}" {{'
        yield from (*hcl(schema["fields"], config, references), "}")


def test_checkov_finds_only_what_has_a_reason(tmp_path):
    shapes = {
        "stable": {"client_cidrs": ["10.42.0.0/16"]},
        "elastic": {"topology": "elastic", "load_balancer": {}, "kms_key_arn": KEY},
    }
    provider = Provider(install.binary("aws"))
    try:
        for name, args in shapes.items():
            (tmp_path / name).mkdir()
            (tmp_path / name / "main.tf").write_text(
                "\n".join(terraform(cluster(**args), provider))
            )
    finally:
        provider.stop()
    options = ["--framework=terraform", "--skip-download", "--output=json", "--soft-fail"]
    report = subprocess.run(
        [checkov(), "--directory", tmp_path, *options],
        env={"CKV_SKIP_PACKAGE_UPDATE_CHECK": "true", "HOME": str(tmp_path), "PATH": "/usr/bin"},
        capture_output=True,
        check=True,
    )
    found = json.loads(report.stdout)
    assert found["summary"]["passed"] > 100 and not found["summary"]["parsing_errors"]
    failed = {check["check_id"]: check["check_name"] for check in found["results"]["failed_checks"]}
    assert failed.keys() == EXCEPTIONS.keys(), json.dumps(failed, indent=1)
