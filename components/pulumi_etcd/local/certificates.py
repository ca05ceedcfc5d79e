"""The shared certificate plan, issued with `cryptography` so that no provider plugin is needed."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pulumi
from pulumi import dynamic

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import Pair
from pulumi_etcd import migrations
from pulumi_etcd.certificates import material, rotation, signing, trial
from pulumi_etcd.certificates.plan import Plan
from pulumi_etcd.certificates.renewal import HOLD, Renewal, is_due
from pulumi_etcd.local import ownership
from pulumi_etcd.local.folder import Folder
from pulumi_etcd.resources.provider import Props, Provider, Resource


class IssuerProvider(Provider):
    def check(self, olds: Props, news: Props) -> dynamic.CheckResult:
        """Refuse to replace an issuing CA of the stack's own while its members run.

        The input `use` serves only this check, and is kept out of the state.
        """
        kept = {key: value for key, value in news.items() if key != "use"}
        use = news["use"]
        if os.environ.get(HOLD) and "renew_before" in olds:
            # This input only decides when to renew, so it is no change while renewal is held.
            kept["renew_before"] = olds["renew_before"]
        folder = Folder(Path(use["folder"]))
        if olds or not use["ca"] or ownership.running_for(folder) != use["stack"]:
            return dynamic.CheckResult(kept, [])
        advice = ownership.override_advice(folder)
        reason = f"{use['owner']}: {rotation.replacement(use['ca'])}. {advice}."
        return dynamic.CheckResult(kept, [dynamic.CheckFailure("", reason)])

    def diff(self, _id: str, olds: Props, news: Props) -> dynamic.DiffResult:
        """Report a change if a CA that we made is due for renewal. Pulumi compares the inputs."""
        ours = (ca["cert"] for ca in olds["made"]["cas"].values() if "request" in ca)
        due = any(is_due(cert, news.get("renew_before", 0)) for cert in ours)
        return dynamic.DiffResult(changes=due or None)

    def create(self, props: Props) -> dynamic.CreateResult:
        return dynamic.CreateResult("issuer", self.apply({}, props))

    def apply(self, olds: Props, news: Props) -> Props:
        return {"made": issue(news, olds.get("made", {}))}


def issue(requests: Props, earlier: Mapping[str, Any]) -> dict[str, Any]:
    """Return the CAs and the leaves, each by name.

    One from `earlier` is kept if its request has not changed, unless it is a CA that is due for
    renewal or a leaf whose CA's certificate has changed. A leaf keeps its key until its
    `key_version` changes.
    """
    cas, leaves = {}, {}
    notice = requests.get("renew_before", 0)
    for name, request in requests["cas"].items():
        old = earlier.get("cas", {}).get(name, {})
        if "cert" in request:
            cas[name] = request
        elif old.get("request") == _digest(request) and not is_due(old["cert"], notice):
            cas[name] = old
        else:
            # A CA of ours keeps its key when it is reissued, so its existing leaves stay valid.
            key = old["key"] if "request" in old else None
            pair = signing.authority(request["common_name"], request["hours"], key)
            cas[name] = {**vars(pair), "request": _digest(request)}
    for name, request in requests["leaves"].items():
        ca = cas[request["issuer"]]
        digest = _digest([request, ca["cert"]])
        leaves[name] = old = earlier.get("leaves", {}).get(name, {})
        if old.get("request") != digest:
            version = request.get("key_version", 1)
            kept = old.get("key") if old.get("key_version", 1) == version else None
            fields = {key: request[key] for key in ("common_name", "hosts", "usages", "hours")}
            pair = signing.leaf(Pair(ca["cert"], ca["key"]), **fields, key=kept)
            noted = {"key_version": version, "released": migrations.released_leaf(old)}
            leaves[name] = {**vars(pair), "request": digest, **noted}
    return {"cas": cas, "leaves": leaves}


def _digest(request: object) -> str:
    return documents.fingerprint(json.dumps(request, sort_keys=True).encode())


class Issuer(Resource):
    made: pulumi.Output[dict[str, Any]]


class Certificates:
    """It is `Issued`, as the clouds' `Certificates` is."""

    def __init__(self, name: str, plan: Plan, folder: Folder, parent: pulumi.Resource) -> None:
        tls = plan.tls
        trial.try_ahead(plan)
        renewal = Renewal(name, tls, pulumi.ResourceOptions(parent=parent))
        cas = {
            ca.name: {"common_name": plan.ca_common_name(ca.name), "hours": tls.ca_validity_hours}
            if ca.cert is None
            else {"cert": ca.cert, "key": pulumi.Output.secret(ca.key or "")}
            for ca in tls.authorities.values()
        }
        leaves = {
            leaf.name: {
                "issuer": leaf.issuer,
                "common_name": leaf.common_name,
                "hosts": list(leaf.hosts),
                "usages": list(leaf.usages),
                "hours": plan.hours(leaf),
                "serial": renewal.serial,
                **({"key_version": leaf.key_version} if leaf.key_version != 1 else {}),
            }
            for leaf in plan.leaves
            if leaf.issued is None
        }
        own_issuers = (ca for ca in (tls.ca[0], tls.peer_ca[0]) if tls.authorities[ca].cert is None)
        use = {
            "owner": tls.owner,
            "folder": str(folder.root),
            "stack": ownership.this_stack(),
            "ca": next(own_issuers, ""),
        }
        issuer = Issuer(
            IssuerProvider(),
            f"{name}-issuer",
            {
                "cas": cas,
                "leaves": leaves,
                "renew_before": tls.renew_before,
                "use": use,
                "made": None,
            },
            pulumi.ResourceOptions(
                parent=parent, depends_on=[renewal], additional_secret_outputs=["made"]
            ),
        )
        supplied = {leaf.name: leaf.issued for leaf in plan.leaves if leaf.issued is not None}
        hosts = {leaf.name: list(leaf.hosts) for leaf in plan.leaves}
        known = pulumi.Output.all(issuer.made, supplied, hosts).apply(lambda a: _gather(plan, *a))

        def pair_of(name: str) -> pulumi.Output[Pair]:
            return known.apply(lambda both: both[1][name])

        def keys_of(member: str) -> pulumi.Output[str]:
            return known.apply(lambda k: documents.dump(material.keys(plan, member, *k)).decode())

        def released(name: str) -> pulumi.Output[str]:
            return issuer.made.apply(lambda made: str(made["leaves"][name].get("released", "")))

        self.released = {name: released(name) for name in leaves}
        self.plan, self.inherited = plan, renewal.inherited
        self.pairs = {leaf.name: pair_of(leaf.name) for leaf in plan.leaves}
        self.keys = {member: keys_of(member) for member in plan.servers}
        self.ca_cert = known.apply(lambda both: material.ca_cert(plan, both[0]))
        self.clients = known.apply(
            lambda both: {client: vars(both[1][leaf.name]) for client, leaf in plan.clients.items()}
        )


def _gather(
    plan: Plan, made: Mapping[str, Any], supplied: Mapping[str, Any], hosts: Mapping[str, Any]
) -> tuple[dict[str, str], dict[str, Pair]]:
    """Return the CAs' PEM and the leaves, by name, with the user's own added and all checked."""
    cas = {name: ca["cert"] for name, ca in made["cas"].items()}
    pairs = {}
    for leaf in plan.leaves:
        given = supplied.get(leaf.name) or made["leaves"][leaf.name]
        pair = Pair(given["cert"], given["key"])
        pairs[leaf.name] = trial.accept(plan, leaf, pair, hosts[leaf.name], cas)
    return cas, pairs
