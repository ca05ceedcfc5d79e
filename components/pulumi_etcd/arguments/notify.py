"""The `notify` argument."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from urllib.parse import urlsplit

import pulumi

from pulumi_etcd.arguments import values
from pulumi_etcd.arguments.args import NotifyArgs
from pulumi_etcd.arguments.reader import Reader


def read_receivers(reader: Reader) -> dict[str, pulumi.Output[str]]:
    """Return each URL that is given, as a secret, by its name in `NotifyArgs`."""
    if "notify" in reader and not isinstance(reader.raw("notify"), Mapping):
        reader.fail("notify", "must be a mapping, with webhook, heartbeat or both")
    section = reader.section("notify", NotifyArgs)
    return {name: pulumi.Output.secret(section.input(name, _url, "")) for name in section.given()}


def _url(value: object) -> str:
    """No error quotes the value."""
    with contextlib.suppress(ValueError):
        url = values.line(value)
        parts = urlsplit(url)
        plain = url.isascii() and " " not in url and "@" not in parts.netloc
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ValueError(
        "must be an https:// or http:// URL, with no user name, no space and only ASCII in it"
    )
