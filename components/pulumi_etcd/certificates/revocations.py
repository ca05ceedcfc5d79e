"""The resource that keeps a cluster's `History` of certificates in the state."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping

import pulumi
from cryptography import x509
from pulumi import dynamic
from pulumi.output import contains_unknowns

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import Pair
from pulumi_etcd.arguments.tls import holder_of
from pulumi_etcd.certificates import history, material
from pulumi_etcd.certificates.history import Certificate, History
from pulumi_etcd.certificates.plan import Leaf, Plan
from pulumi_etcd.resources.provider import Props, Provider, Resource


class RevocationsProvider(Provider):
    """The work is done in `check`, so that a preview knows what is revoked and shows the roll."""

    def check(self, olds: Props, news: Props) -> dynamic.CheckResult:
        if "history" in olds:
            old = documents.load(History, olds["history"])
        elif news.get("inherited") is True:
            old = History(incomplete=tuple(sorted(set(map(holder_of, news["versions"])))))
        else:
            old = History()
        new = history.advance(old, list(_current(old, news)), news["listed"])
        if conflict := next(history.conflicts(new, news["sharedCa"]), ""):
            failure = dynamic.CheckFailure("", f"{news['owner']}: {conflict}.")
            return dynamic.CheckResult(news, [failure])
        if text := history.announcement(old, new):
            # Pulumi shows what a provider prints.
            print(f"{news['owner']}: {text}.", file=sys.stderr, flush=True)
        stored = {"history": documents.dump(new).decode(), "revocations": new.revocations}
        return dynamic.CheckResult({"name": news["name"], **stored}, [])


def _current(old: History, news: Props) -> Iterator[Certificate]:
    """Yield each leaf's certificate. In a preview, one that is not known counts as unchanged."""
    before = {(cert.leaf, cert.version): cert for cert in old.current}
    for leaf, number in sorted(news["versions"].items()):
        given = news["certificates"].get(leaf)
        if given is None or contains_unknowns(given):
            yield before.get((leaf, number)) or Certificate(leaf, int(number))
        else:
            yield documents.load(Certificate, given)


def _describe(leaf: Leaf, pair: Pair) -> str:
    cert, *above = x509.load_pem_x509_certificates(pair.cert.encode())
    described = Certificate(
        leaf.name,
        leaf.key_version,
        serial=f"{abs(cert.serial_number):x}",
        key=material.key_digest(cert),
        made=leaf.issued is None,
        begins=cert.not_valid_before_utc.timestamp(),
        ends=cert.not_valid_after_utc.timestamp(),
        intermediates=tuple(f"{abs(link.serial_number):x}" for link in above),
    )
    return documents.dump(described).decode()


class Revocations(Resource):
    history: pulumi.Output[str | None]
    """The `History` document. None under Pulumi's mocks, which call no provider."""

    def __init__(
        self,
        plan: Plan,
        pairs: Mapping[str, pulumi.Output[Pair]],
        inherited: pulumi.Output[bool],
        opts: pulumi.ResourceOptions,
    ) -> None:
        """`inherited` is whether certificates were issued before this resource was first made."""

        def described(leaf: Leaf) -> pulumi.Output[str]:
            return pulumi.Output.unsecret(pairs[leaf.name].apply(lambda p: _describe(leaf, p)))

        name = f"{plan.cluster}-revocations"
        inputs = {
            "name": name,
            "owner": plan.tls.owner,
            "versions": {leaf.name: leaf.key_version for leaf in plan.leaves},
            "certificates": {leaf.name: described(leaf) for leaf in plan.leaves},
            "listed": list(plan.tls.revoked),
            "sharedCa": plan.tls.shares_a_ca,
            "inherited": inherited,
            "history": None,
        }
        super().__init__(RevocationsProvider(), name, inputs, opts)
