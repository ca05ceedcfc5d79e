"""Google's discovery documents: they route the simulator's requests, and judge both directions."""

from __future__ import annotations

import functools
import importlib.util
import json
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

SERVICES = (
    "storage",
    "compute",
    "dns",
    "secretmanager",
    "iam",
    "cloudresourcemanager",
    "cloudkms",
    "serviceusage",
)
_TYPES = {"string": str, "boolean": bool, "integer": int, "number": (int, float), "array": list}


class Mismatch(Exception):
    """Something that the discovery document does not allow."""


@dataclass(frozen=True)
class Route:
    document: dict
    method: dict
    pattern: _Lazy

    @property
    def id(self):
        return self.method["id"]

    def check_request(self, path, query, body):
        known = {**self.document["parameters"], **self.method.get("parameters", {})}
        if self.id.endswith(".aggregatedList"):
            # The dated versions of the API drop it. A caller that names none gets the first.
            known.setdefault("returnPartialSuccess", {})
        for name, value in {**self.arguments(path), **query}.items():
            if name not in known:
                raise Mismatch(f"there is no parameter {name}")
            if value not in known[name].get("enum", [value]):
                raise Mismatch(f"{name} cannot be {value}")
            if not re.fullmatch(known[name].get("pattern", ".*"), value):
                raise Mismatch(f"{name} cannot be {value}")
        for name, parameter in known.items():
            if parameter.get("required") and parameter["location"] == "query" and name not in query:
                raise Mismatch(f"{name} is required")
        if body is not None:
            self._conform(self.method.get("request", {}), body, "request", strict=True)

    def check_reply(self, reply):
        self._conform(self.method.get("response", {}), reply, "reply", strict=True)

    def as_stored(self, body):
        """The body as the service keeps it: no nulls, and 64-bit numbers as text."""
        return self._conform(self.method.get("request", {}), body, "request", strict=False)

    def arguments(self, path):
        found = self.pattern.fullmatch(path).groupdict()
        return {name: unquote(value) for name, value in found.items()}

    def select(self, reply, fields):
        """The partial reply for a `fields` parameter."""
        tree, stack = {}, []
        node = after_comma = tree
        for token in re.findall(r"[^,/()]+|[,()]", fields):
            if token == "(":
                stack.append(after_comma)
                after_comma = node
            elif token == ")":
                after_comma = stack.pop()
            elif token == ",":
                node = after_comma
            else:
                node = node.setdefault(token, {})
        self._check_mask(self.method["response"], tree)
        return _select(reply, tree)

    def _resolve(self, schema):
        return self.document["schemas"][schema["$ref"]] if "$ref" in schema else schema

    def _child(self, schema, name):
        return schema.get("properties", {}).get(name) or schema.get("additionalProperties")

    def _check_mask(self, schema, tree):
        schema = self._resolve(self._resolve(schema).get("items", schema))
        for name, below in tree.items():
            if (child := self._child(schema, name)) is None:
                raise Mismatch(f"fields selects {name}, which the reply does not have")
            self._check_mask(child, below)

    def _conform(self, schema, value, where, strict):
        schema = self._resolve(schema)
        kind = schema.get("type", "object")
        wide = schema.get("format") in ("int64", "uint64")
        if kind == "any":
            return value
        if not strict and kind in ("string", "integer") and (wide or kind == "integer"):
            return str(value) if wide else int(value)
        if not isinstance(value, _TYPES.get(kind, dict)) or (wide and not value.isdigit()):
            raise Mismatch(f"{where} must be of type {kind}, not {value!r}")
        if value not in schema.get("enum", [value]):
            raise Mismatch(f"{where} cannot be {value!r}")
        if kind == "array":
            return [self._conform(schema["items"], item, where, strict) for item in value]
        if kind != "object":
            return value
        kept = {}
        for name, item in value.items():
            child = self._child(schema, name)
            if strict and child is None:
                raise Mismatch(f"{where} has no field {name}")
            if strict or (child is not None and item not in (None, "")):
                kept[name] = self._conform(child, item, f"{where}.{name}", strict)
        return kept


def find(verb, path):
    """The method that a request calls, or None."""
    for service in SERVICES:
        for route in _routes(service):
            if route.method["httpMethod"] == verb and route.pattern.fullmatch(path):
                return route
    return None


def _select(value, tree):
    if not tree:
        return value
    if isinstance(value, list):
        return [_select(item, tree) for item in value]
    chosen = {name: tree.get(name, tree.get("*")) for name in value}
    return {name: _select(value[name], sub) for name, sub in chosen.items() if sub is not None}


@functools.cache
def _routes(service):
    package = Path(importlib.util.find_spec("googleapiclient").origin).parent
    document = json.loads((package / f"discovery_cache/documents/{service}.v1.json").read_bytes())
    return [
        Route(document, method, _Lazy(f"/{document['servicePath']}{method['path']}", method))
        for method in _methods(document)
    ]


def _methods(resource):
    yield from resource.get("methods", {}).values()
    for below in resource.get("resources", {}).values():
        yield from _methods(below)


class _Lazy:
    """A path's pattern. Compute Engine has a thousand, and few are ever compiled."""

    def __init__(self, template, method):
        self._template, self._method = template, method
        self._words = re.split(r"\{[^}]*\}", template)

    def fullmatch(self, path):
        return all(word in path for word in self._words) and self._compiled.fullmatch(path)

    @functools.cached_property
    def _compiled(self):
        def group(match):
            several, name = match.groups()
            pattern = self._method["parameters"][name].get("pattern", ".+").strip("^$")
            return f"(?P<{name}>{pattern.replace('[^/]', '[^/:]') if several else '[^/:]+'})"

        upload = "(?:/upload)?" if self._method.get("supportsMediaUpload") else ""
        return re.compile(upload + re.sub(r"\{(\+?)(\w+)\}", group, self._template))
