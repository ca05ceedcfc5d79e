"""User-data, in the forms in which a platform can carry it."""

from __future__ import annotations

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pulumi

from etcd_bootstrap.formats.settings import Boot
from pulumi_etcd.arguments.reader import ArgumentError, is_deferred
from pulumi_etcd.userdata import bundle, deflate, mime, script

_BOOT_ROOM = 2048
"""Bytes of the limit that are kept free for the `Boot`, whose IDs are not known at preview."""


@dataclass(frozen=True)
class Carrier:
    """How one platform gets user-data to a machine."""

    name: str
    source: str
    """Where the script finds the agent: see `script`."""
    form: Callable[[UserData, Boot], str]
    """Renders user-data as the platform takes it: `UserData.script`, `document` or `gzipped`."""
    limit: int | None = None
    """The most bytes that the platform takes, or None if it has no limit."""
    counted: float = 1.0
    """The fraction of the text's length that counts against the limit."""
    beside: Callable[[UserData], str] = lambda _: ""
    """Renders any part that the platform carries in a separate field, which has the same limit."""


@dataclass(frozen=True)
class UserData:
    """Everything that goes into user-data except the `Boot`.

    Make it outside any `apply`. It raises `ValueError` for user-data with which no machine could
    launch, and an `apply` does not run at preview while its inputs are unknown.
    """

    carrier: Carrier
    cloud_init: Sequence[str] = ()
    ssh_keys: Sequence[str] = ()
    proxy: str = field(default="", kw_only=True)
    agent: bundle.Bundle = field(default_factory=bundle.agent, repr=False)

    def __post_init__(self) -> None:
        mime.check(self.cloud_init, self.ssh_keys)
        self._check_size(self.carrier.form(self, Boot("", "")), _BOOT_ROOM)
        self._check_size(self.carrier.beside(self))

    def render(self, boot: Boot) -> str:
        """Return the user-data in the form that the carrier takes."""
        return self._check_size(self.carrier.form(self, boot))

    def script(self, boot: Boot) -> str:
        """Return the bootstrap script alone, to be run as root."""
        return script.render(boot, self.agent, self.carrier.source, self.proxy)

    def document(self, boot: Boot) -> str:
        """Return a document for cloud-init: the user's own parts, and then the script."""
        ours = {"pulumi-etcd-resume": script.resume_hook(), script.NAME: self.script(boot)}
        return mime.document(self.cloud_init, self.ssh_keys, ours)

    def gzipped(self, boot: Boot) -> str:
        """Return the document as gzip in base64."""
        return base64.b64encode(deflate.gzip(self.document(boot).encode())).decode()

    def without_script(self) -> str:
        """Return a document with only the user's own parts, or "" if there are none."""
        given = self.cloud_init or self.ssh_keys
        return mime.document(self.cloud_init, self.ssh_keys, {}) if given else ""

    def _check_size(self, text: str, reserve: int = 0) -> str:
        """Return `text`, or raise `ValueError` if it and `reserve` more bytes exceed the limit."""
        size = int((len(text.encode()) + reserve) * self.carrier.counted)
        limit = self.carrier.limit
        if limit is None or size <= limit:
            return text
        raise ValueError(
            f"user-data would take {size:,} bytes as encoded, and {self.carrier.name} allows "
            f"{limit:,}. Shorten cloud_init or ssh_keys, or move their content into the image."
        )


def user_data(
    carrier: Carrier,
    owner: str,
    cloud_init: pulumi.Input[str],
    ssh_keys: Sequence[pulumi.Input[str]],
    proxy: pulumi.Input[str] = "",
) -> pulumi.Output[UserData]:
    """Check the user's parts, and return the `UserData`.

    Parts with which no machine could launch are refused at once, or, if any is an Output, as soon
    as all are known.
    """

    def checked(given: Sequence[Any]) -> UserData:
        try:
            return UserData(carrier, [given[1]] if given[1] else [], given[2:], proxy=given[0])
        except ValueError as error:
            raise ArgumentError(f"{owner}: {error}") from None

    given = (proxy, cloud_init, *ssh_keys)
    if any(map(is_deferred, given)):
        return pulumi.Output.all(*given).apply(checked)
    return pulumi.Output.from_input(checked(given))
