"""Random secrets, from which passwords and the key for tokens are derived."""

from __future__ import annotations

import base64
import hmac
import json
import secrets

import pulumi

from pulumi_etcd.resources.provider import NOTHING_TO_DELETE, Props, Provider, Resource


class RandomSecretProvider(Provider):
    def apply(self, olds: Props, news: Props) -> Props:
        return {**news, "format": 1, "value": olds.get("value") or secrets.token_hex(32)}


class RandomSecret(Resource):
    """It never changes, so that what is derived from it is known in a preview."""

    value: pulumi.Output[str | None]
    """None under Pulumi's mocks, which call no provider."""

    def __init__(self, name: str, opts: pulumi.ResourceOptions) -> None:
        secret = NOTHING_TO_DELETE.merge(
            pulumi.ResourceOptions(additional_secret_outputs=["value"])
        )
        inputs = {"name": name, "value": None}
        super().__init__(
            RandomSecretProvider(), name, inputs, pulumi.ResourceOptions.merge(opts, secret)
        )


def derive(root: str | None, *purpose: object) -> str:
    """Return 32 letters and digits, which tell nothing of `root` or of any other purpose's."""
    digest = hmac.digest((root or "").encode(), json.dumps(purpose).encode(), "sha256")
    return base64.b32encode(digest[:20]).decode().lower()
