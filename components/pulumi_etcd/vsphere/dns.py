"""vSphere has no DNS service, so the cluster's records are exported for the user's own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypedDict

import pulumi

from pulumi_etcd.cluster import dns_records


class DnsRecord(TypedDict):
    name: str
    type: str
    ttl: int
    values: list[str]


def as_data(
    domain: pulumi.Input[str] | None, addresses: Mapping[str, pulumi.Input[str]], dynamic: bool
) -> pulumi.Output[list[DnsRecord]]:
    """Return the cluster's records as plain data, or none if there is no domain.

    With `dynamic`, the A records are left out, because the DHCP server registers them.
    """
    listed: list[dns_records.Record] = []
    if domain is not None:
        listed = dns_records.host_records(domain, addresses) + dns_records.srv_records(
            domain, addresses
        )
    return pulumi.Output.all(
        *(
            {
                "name": record.name,
                "type": record.type,
                "ttl": dns_records.TTL,
                "values": list(record.values),
            }
            for record in listed
            if not (dynamic and record.type == "A")
        )
    )


def zone_file(listed: Sequence[DnsRecord]) -> str:
    """Return the records as lines of a zone file, with absolute names so that any origin works."""
    lines = []
    for record in listed:
        quote = '"' if record["type"] == "TXT" else ""
        start = f"{record['name']}. {record['ttl']} IN {record['type']}"
        lines += [f"{start} {quote}{value}{quote}\n" for value in record["values"]]
    return "".join(lines)
