"""The resource that keeps a cluster's `History` of certificates in the state."""

from __future__ import annotations

import sys
from collections.abc import Iterator

import pulumi
from cryptography import x509
from pulumi import dynamic
from pulumi.output import contains_unknowns

from etcd_bootstrap.formats import documents
from pulumi_etcd.arguments.tls import holder_of
from pulumi_etcd.certificates import history, material
from pulumi_etcd.certificates.history import Certificate, History
from pulumi_etcd.certificates.plan import Issued, Leaf
from pulumi_etcd.resources.provider import NOTHING_TO_DELETE, Props, Provider, Resource

_TOO_SOON = (
    "tls.key_versions cannot revoke certificates whose serials the state has yet to note: run "
    "`pulumi up` once without it, and then raise it"
)


class RevocationsProvider(Provider):
    """The work is done in `check`, so that a preview knows what is revoked and shows the roll."""

    def check(self, olds: Props, news: Props) -> dynamic.CheckResult:
        old = documents.load(History, olds["history"]) if "history" in olds else _first(news)
        new = history.advance(old, list(_current(old, news)), news["listed"])
        refusals = list(history.conflicts(new, news["sharedCa"]))
        if "history" not in olds and old.incomplete and max(news["versions"].values()) > 1:
            refusals = [_TOO_SOON]
        if refusals:
            failure = dynamic.CheckFailure("", f"{news['owner']}: {refusals[0]}.")
            return dynamic.CheckResult(news, [failure])
        if text := history.announcement(old, new):
            # Pulumi shows what a provider prints.
            print(f"{news['owner']}: {text}.", file=sys.stderr, flush=True)
        stored = {"history": documents.dump(new).decode(), "revocations": new.revocations}
        return dynamic.CheckResult({"name": news["name"], **stored}, [])


def _first(news: Props) -> History:
    """Return the history with which a stack begins."""
    if news.get("inherited") is not True:
        return History()
    known = (given for given in news.get("released", ()) if given and not contains_unknowns(given))
    return History(
        earlier=tuple(documents.load(Certificate, given) for given in known),
        incomplete=tuple(sorted(set(map(holder_of, news["versions"])))),
    )


def _current(old: History, news: Props) -> Iterator[Certificate]:
    """Yield each leaf's certificate. In a preview, one that is not known counts as unchanged."""
    before = {(cert.leaf, cert.version): cert for cert in old.current}
    for leaf, number in sorted(news["versions"].items()):
        given = news["certificates"].get(leaf)
        if given is None or contains_unknowns(given):
            yield before.get((leaf, number)) or Certificate(leaf, int(number))
        else:
            yield documents.load(Certificate, given)


def _describe(leaf: Leaf, pem: str) -> str:
    cert, *above = x509.load_pem_x509_certificates(pem.encode())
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

    def __init__(self, issued: Issued, opts: pulumi.ResourceOptions) -> None:
        def described(leaf: Leaf, cert: pulumi.Output[str]) -> pulumi.Output[str]:
            return pulumi.Output.unsecret(cert.apply(lambda pem: pem and _describe(leaf, pem)))

        plan = issued.plan
        certs = {name: pair.apply(lambda known: known.cert) for name, pair in issued.pairs.items()}
        name = f"{plan.cluster}-revocations"
        inputs = {
            "name": name,
            "owner": plan.tls.owner,
            "versions": {leaf.name: leaf.key_version for leaf in plan.leaves},
            "certificates": {leaf.name: described(leaf, certs[leaf.name]) for leaf in plan.leaves},
            "released": [
                described(leaf, issued.released[leaf.name])
                for leaf in plan.leaves
                if leaf.name in issued.released
            ],
            "listed": list(plan.tls.revoked),
            "sharedCa": plan.tls.shares_a_ca,
            "inherited": issued.inherited,
            "history": None,
        }
        super().__init__(RevocationsProvider(), name, inputs, opts.merge(NOTHING_TO_DELETE))
