"""Listing machines in a Route 53 record, or in a target group."""

from __future__ import annotations

import functools
from collections.abc import Collection
from urllib.parse import quote
from xml.etree.ElementTree import Element

from etcd_bootstrap.net.aws import Session, parse, text
from etcd_bootstrap.net.retry import retry
from etcd_bootstrap.net.xml_text import escape

Target = tuple[str, int]
"""An address or an instance ID, and a port."""

_ROUTE53_ATTEMPTS = 6
"""More than usual: an account may make five requests a second, and all members start at once."""


def zone_domain(session: Session, zone: str) -> str:
    reply = _route53(session, "GetHostedZone", zone)
    return text(reply, "HostedZone/Name").rstrip(".")


def set_record(
    session: Session, zone: str, name: str, addresses: Collection[str], ttl: int
) -> None:
    values = "".join(
        f"<ResourceRecord><Value>{escape(address)}</Value></ResourceRecord>"
        for address in sorted(set(addresses))
    )
    batch = (
        '<ChangeResourceRecordSetsRequest xmlns="https://route53.amazonaws.com/doc/2013-04-01/">'
        "<ChangeBatch><Changes><Change><Action>UPSERT</Action><ResourceRecordSet>"
        f"<Name>{escape(name.lower().rstrip('.'))}.</Name><Type>A</Type><TTL>{ttl}</TTL>"
        f"<ResourceRecords>{values}</ResourceRecords>"
        "</ResourceRecordSet></Change></Changes></ChangeBatch></ChangeResourceRecordSetsRequest>"
    ).encode()
    _route53(session, "ChangeResourceRecordSets", zone, batch)


def target_group(session: Session, name: str) -> tuple[str, str, int]:
    """Return the ARN, the target type and the port of the target group with this name."""
    reply = session.query("elasticloadbalancing:DescribeTargetGroups", {"Names.member.1": name})
    arn, kind, port = (
        text(reply, f"*/TargetGroups/member/{field}")
        for field in ("TargetGroupArn", "TargetType", "Port")
    )
    return arn, kind, int(port)


def targets(session: Session, arn: str) -> set[Target]:
    """Return the registered targets, without those that are draining."""
    listed = session.listing(
        "elasticloadbalancing:DescribeTargetHealth",
        {"TargetGroupArn": arn},
        "*/TargetHealthDescriptions",
    )
    return {
        (text(item, "Target/Id"), int(text(item, "Target/Port")))
        for item in listed
        if item.findtext("TargetHealth/State") != "draining"
    }


def change(session: Session, action: str, arn: str, changed: Collection[Target]) -> None:
    """Register or deregister targets: `action` is `RegisterTargets` or `DeregisterTargets`."""
    parameters = {"TargetGroupArn": arn}
    for place, (key, port) in enumerate(sorted(changed), 1):
        parameters[f"Targets.member.{place}.Id"] = key
        parameters[f"Targets.member.{place}.Port"] = str(port)
    if changed:
        session.query(f"elasticloadbalancing:{action}", parameters)


def _route53(session: Session, action: str, zone: str, batch: bytes = b"") -> Element:
    """Reads the zone, or posts a batch of changes to its records."""
    key = quote(zone.rpartition("/")[2], safe="")
    url = f"{session.endpoint('route53')}/2013-04-01/hostedzone/{key}{'/rrset/' if batch else ''}"
    method, headers = ("POST", {"content-type": "application/xml"}) if batch else ("GET", {})
    send = functools.partial(session.send, f"route53:{action}", method, url, headers, batch)
    return retry(lambda: parse(send(), f"{action}Response"), _ROUTE53_ATTEMPTS)
