"""What a cluster's certificates need to remember between one `pulumi up` and the next."""

from __future__ import annotations

import datetime
import os
import time
from typing import Any

import pulumi
from pulumi import dynamic
from pulumi.output import contains_unknowns

from pulumi_etcd import migrations
from pulumi_etcd.arguments.tls import Authority, Tls
from pulumi_etcd.certificates import material
from pulumi_etcd.certificates.rotation import check_rotation
from pulumi_etcd.resources.provider import Props, Provider, Resource

HOLD = "PULUMI_ETCD_HOLD_RENEWAL"
"""While this environment variable is set, no certificate is due for renewal. A preview then shows
what else would change."""


def is_due(ca: str, notice: float) -> bool:
    """Return whether a CA is due for renewal, because it expires within `notice` seconds."""
    return material.end(ca) - time.time() < notice and not os.environ.get(HOLD)


def _has_expired(ca: Props, *inputs: Props) -> bool:
    """Return whether a user's CA has expired, by the first of `inputs` that has its expiry.

    Nobody can connect through an expired CA, so it may be replaced without a rotation.
    """
    ends = (given.get("ends", {}).get(ca["name"]) for given in inputs)
    end = next((end for end in ends if end is not None), None)
    return isinstance(end, int | float) and end < time.time()


class RenewalProvider(Provider):
    def check(self, _olds: Props, news: Props) -> dynamic.CheckResult:
        failures = []
        for setting in ("ca", "peer_ca"):
            if setting in _olds and not contains_unknowns(news[setting]):
                if _has_expired(_olds[setting][0], _olds, news):
                    continue
                try:
                    check_rotation(f"tls.{setting}", _olds[setting], news[setting])
                except ValueError as error:
                    failures.append(dynamic.CheckFailure("", f"{error}."))
                    break
        return dynamic.CheckResult(news, failures)

    def diff(self, _id: str, _olds: Props, _news: Props) -> dynamic.DiffResult:
        due = time.time() >= _olds["since"] + _news["renew_after"]
        return dynamic.DiffResult(changes=due and not os.environ.get(HOLD))

    def create(self, props: Props) -> dynamic.CreateResult:
        return dynamic.CreateResult("renewal", self.apply({}, props))

    def apply(self, olds: Props, news: Props) -> Props:
        now = datetime.datetime.now(datetime.timezone.utc)
        kept = olds.get("format", 2)  # See `migrations.is_inherited`.
        return {"format": kept, "since": now.timestamp(), "serial": f"{now:%Y%m%d-%H%M%S}"}


class Renewal(Resource):
    """Says when the leaves are due, and refuses a change of CA that would cut members off.

    pulumi-tls has `early_renewal_hours` for the first, but some of its releases never act on it.
    """

    serial: pulumi.Output[str]
    """Changes when the leaves are due for renewal. Every leaf is issued after this was last set, so
    none expires before the next change is due."""
    format: pulumi.Output[float | None]

    def __init__(self, name: str, tls: Tls, opts: pulumi.ResourceOptions | None = None) -> None:
        known = {name: _identify(authority) for name, authority in tls.authorities.items()}
        props = {
            "ca": [known[name] for name in tls.ca],
            "peer_ca": [known[name] for name in tls.peer_ca],
            "ends": {
                ca.name: _expiry(tls, ca) for ca in tls.authorities.values() if ca.cert is not None
            },
            "renew_after": tls.renew_after,
            "serial": None,
            "format": None,
        }
        super().__init__(RenewalProvider(), name, props, opts)
        self.inherited = self.format.apply(migrations.is_inherited)
        """Whether some leaves were issued before the state kept their serials."""


def _expiry(tls: Tls, authority: Authority) -> pulumi.Output[float]:
    """Return when a user's CA expires, and warn if that is soon or past.

    Only the user can renew such a CA. The agents' status tells them to run `pulumi up`, so this
    warning says what to do next.
    """

    def checked(cert: Any) -> float:
        end = material.end(cert)
        left = end - time.time()
        day = time.strftime("%Y-%m-%d", time.gmtime(end))
        if left < tls.renew_before:
            if authority.name not in (tls.ca[0], tls.peer_ca[0]):
                advice = "Finish its rotation, and drop it"
            else:
                other = "rotate it" if left > 0 else "put a new CA in its place"
                advice = f"Give its renewed certificate, with the same key and subject, or {other}"
            verb = "expires" if left > 0 else "expired"
            pulumi.log.warn(f"{tls.owner}: tls: CA {authority.name!r} {verb} on {day}. {advice}.")
        return end

    return pulumi.Output.unsecret(pulumi.Output.from_input(authority.cert).apply(checked))


def _identify(authority: Authority) -> dict[str, pulumi.Input[str]]:
    """Return a CA's entry in a `rotation.Trust`. A user's CA is checked on the way."""
    if authority.cert is None:
        return {"name": authority.name}

    def identity(given: list[Any]) -> str:
        material.check_authority(authority.name, *given)
        return material.identity(given[0])

    checked = pulumi.Output.all(authority.cert, authority.key).apply(identity)
    return {"name": authority.name, "identity": pulumi.Output.unsecret(checked)}
