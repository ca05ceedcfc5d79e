"""Finding the clusters in a Pulumi stack."""

from __future__ import annotations

import json
import re
import subprocess
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.cli.target import Target

_CLUSTER = re.compile(r"pulumi-etcd:(\w+):EtcdCluster")
# The key that marks a secret in Pulumi's state.
_SECRET = "4dabf18193072939515e22adb298388d"


def find(stack: str | None, secrets: bool) -> list[Target]:
    """Return the stack's clusters, sorted by name.

    Decrypting secrets takes more rights, so it is done only if `secrets` asks for it, or if a
    store's address is itself secret.
    """
    resources = _export(stack, secrets)
    targets = [
        _target(resource, match[1], resources, stack)
        for resource in resources
        if (match := _CLUSTER.fullmatch(resource["type"])) and not resource.get("delete")
    ]
    if not targets:
        raise CommandError("the stack has no etcd cluster: run `pulumi up`, or choose with --stack")
    address_values = (
        value for t in targets for value in (*t.address.values(), t.outputs.get("store_url"))
    )
    if not secrets and any(value is ... for value in address_values):
        return find(stack, True)
    return sorted(targets, key=lambda target: target.name)


def choose(targets: list[Target], name: str | None) -> list[Target]:
    chosen = [target for target in targets if name in (None, target.name)]
    if not chosen:
        raise CommandError(f"there is no cluster {name}: choose from {_names(targets)}")
    return chosen


def only(targets: list[Target]) -> Target:
    if len(targets) > 1:
        raise CommandError(f"the stack has clusters {_names(targets)}: choose one with --cluster")
    return targets[0]


def _names(targets: list[Target]) -> str:
    return ", ".join(target.name for target in targets)


def pulumi(
    stack: str | None, *arguments: str, environment: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    command = ["pulumi", *arguments, "--non-interactive"]
    if stack:
        command.append(f"--stack={stack}")
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=environment
        )
    except (FileNotFoundError, NotADirectoryError):
        raise CommandError(
            "pulumi is not on PATH: install it, or in a checkout run `. .tools/env`"
        ) from None


def _export(stack: str | None, secrets: bool) -> list[dict[str, Any]]:
    options = ["--show-secrets"] if secrets else []
    result = pulumi(stack, "stack", "export", *options)
    if result.returncode:
        raise CommandError(
            f"Pulumi cannot read the stack: {result.stderr.strip().removeprefix('error: ')}"
        )
    return (json.loads(result.stdout).get("deployment") or {}).get("resources") or []


def _target(
    cluster: dict[str, Any], platform: str, resources: list[dict[str, Any]], asked_for: str | None
) -> Target:
    # A first `up` that fails leaves a cluster with no outputs, but its guard has the address.
    guards = (
        r for r in resources if r.get("parent") == cluster["urn"] and r["type"].endswith(":Guard")
    )
    address = _revealed(next(guards, {}).get("inputs", {}).get("address", {}))
    stack, *_, name = cluster["urn"].removeprefix("urn:pulumi:").split("::")
    target = Target(
        name,
        {"": ...} if address is ... else address,
        platform,
        stack,
        _revealed(cluster.get("outputs", {})),
    )
    return replace(target, identities=lambda: _encryption_keys(target, asked_for))


def _encryption_keys(target: Target, stack: str | None) -> list[str]:
    keys = target.outputs.get("encryption_keys") or []
    if keys is ...:
        keys = choose(find(stack, secrets=True), target.name)[0].outputs["encryption_keys"]
    return list(keys)


def _revealed(value: Any) -> Any:
    """Unwrap the secrets in a value from the state. One that is still encrypted becomes `...`."""
    if isinstance(value, list):
        return [_revealed(item) for item in value]
    if not isinstance(value, dict):
        return value
    if _SECRET not in value:
        return {key: _revealed(item) for key, item in value.items()}
    return _revealed(json.loads(value["plaintext"])) if "plaintext" in value else ...
