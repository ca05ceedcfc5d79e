"""Values as the engine sends them: JSON, in which secrets, Outputs and unknowns are marked."""

from __future__ import annotations

from typing import Any

from google.protobuf import json_format, struct_pb2  # type: ignore[import-untyped]
from pulumi.output import UNKNOWN, Unknown
from pulumi.runtime import rpc

_SIGNATURE_KEY = "4dabf18193072939515e22adb298388d"
"""Pulumi's key for a wrapped value. It maps to `_SECRET` or `_OUTPUT`, among others."""
_SECRET = "1b47061264138c4ac30d75fd1eb44270"
_OUTPUT = "d0e6a833031e9bbcd3f4e8bde6ca49a4"


def load(struct: struct_pb2.Struct) -> dict[str, Any]:
    return dict(json_format.MessageToDict(struct))


def unwrap(value: Any) -> tuple[Any, bool, set[str]]:
    """Return the value itself, whether it is secret, and the URNs on which it depends."""
    if isinstance(value, dict) and value.get(_SIGNATURE_KEY) in (_SECRET, _OUTPUT):
        inner, secret, urns = unwrap(value.get("value", rpc.UNKNOWN))
        secret = secret or value[_SIGNATURE_KEY] == _SECRET or bool(value.get("secret"))
        return inner, secret, urns | set(value.get("dependencies", ()))
    return (UNKNOWN if value == rpc.UNKNOWN else value), False, set()


def plain(value: Any) -> Any:
    """Return a value as a dynamic provider gets it: unwrapped, and with no null in a mapping."""
    value, _, _ = unwrap(value)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items() if item is not None}
    return [plain(item) for item in value] if isinstance(value, list) else value


def dump(value: dict[str, Any], like: dict[str, Any]) -> struct_pb2.Struct:
    """Encode a result for the engine.

    As for a dynamic provider, a value is marked secret if `like` has a secret in the same place.
    """
    struct = struct_pb2.Struct()
    struct.update(_marked(value, like))
    return struct


def _marked(value: Any, like: Any) -> Any:
    if isinstance(value, dict) and isinstance(like, dict) and _SIGNATURE_KEY not in like:
        return {k: _marked(item, like.get(k)) for k, item in value.items() if item is not None}
    if _has_secret(like):
        return {_SIGNATURE_KEY: _SECRET, "value": _marked(value, None)}
    if isinstance(value, dict):
        return _marked(value, {})
    if isinstance(value, list | tuple):
        return [_marked(item, None) for item in value]
    return rpc.UNKNOWN if isinstance(value, Unknown) else value


def _has_secret(value: Any) -> bool:
    value, secret, _ = unwrap(value)
    if isinstance(value, dict):
        value = list(value.values())
    return secret or (isinstance(value, list) and any(map(_has_secret, value)))
