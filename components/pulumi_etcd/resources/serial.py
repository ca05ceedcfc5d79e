"""Numbers the settings, so that agents can tell a change from a store that was put back.

It also notices a store that does not hold what was last published. The next number then makes the
settings differ, and so every platform publishes them again.
"""

from __future__ import annotations

import contextlib
import dataclasses
import time

import pulumi
from pulumi import dynamic
from pulumi.output import contains_unknowns

from etcd_bootstrap.errors import AgentError, FormatError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import Settings
from etcd_bootstrap.formats.store_keys import SETTINGS
from pulumi_etcd.resources import kinds
from pulumi_etcd.resources.provider import Props, Provider, Resource
from pulumi_etcd.resources.statuses import StatusSource, StoreReader

_HIGHEST = 2**52
"""Pulumi's numbers are floats, which cannot count on from much more. No `up` wrote such."""


class SerialProvider(Provider):
    def check(self, olds: Props, news: Props) -> dynamic.CheckResult:
        return dynamic.CheckResult({**news, "serial": _serial(olds, news)}, [])


def _serial(olds: Props, news: Props) -> int:
    last = int(olds.get("serial", 0))
    same = bool(olds) and olds["digest"] == news["digest"]
    if not contains_unknowns(news["address"]):
        with contextlib.suppress(AgentError):
            stored, digest, reported = _look(news)
            if same and (stored, digest) == (last, news["digest"]) and reported <= last:
                return last
            if highest := max(last, stored, reported):
                return highest + 1
    # With nothing to go by, the clock is above whatever an earlier stack has counted to.
    return last if same else max(last + 1, int(time.time()))


def _look(props: Props) -> tuple[int, str, int]:
    """The stored settings' serial, their digest without it, and the highest that agents have."""
    reader: StoreReader = kinds.load(props["reader"]["kind"])
    claimed = (status.serial for status in reader.read(props["address"]))
    reported = max((serial for serial in claimed if serial < _HIGHEST), default=0)
    found = reader.open(props["address"]).read(SETTINGS)
    try:
        stored = documents.load(Settings, found.data if found else b"")
    except FormatError:
        return 0, "", reported
    return stored.serial, documents.digest(dataclasses.replace(stored, serial=0)), reported


class Serial(Resource):
    serial: pulumi.Output[float | None]
    """None under Pulumi's mocks, which call no provider."""

    def __init__(
        self,
        cluster: str,
        settings: pulumi.Output[Settings],
        store: StatusSource,
        opts: pulumi.ResourceOptions,
    ) -> None:
        name, digest = f"{cluster}-serial", pulumi.Output.unsecret(settings.apply(documents.digest))
        inputs = {"name": name, "digest": digest, **store.inputs, "serial": None}
        super().__init__(SerialProvider(), name, inputs, opts)
