"""The package's schema, from which Pulumi writes each language's SDK."""

from __future__ import annotations

import importlib.metadata
import inspect
import re
from typing import Any

from pulumi_etcd.plugin.fields import PLATFORMS, platform
from pulumi_etcd.plugin.shapes import PACKAGE, Property, Shape, of_class
from pulumi_etcd.plugin.spelling import camel, respell

Json = dict[str, Any]
_GO = f"example.com/{PACKAGE}/sdk/go"


def version() -> str:
    return importlib.metadata.version(PACKAGE)


def schema() -> Json:
    resources, types = {}, {}
    for name in PLATFORMS:
        cluster = platform(name).EtcdCluster
        inputs, outputs = of_class(platform(name).EtcdClusterArgs), of_class(cluster)
        resources[f"{PACKAGE}:{name}:EtcdCluster"] = {
            "isComponent": True,
            "description": respell(
                inspect.cleandoc(cluster.__doc__ or platform(name).__doc__ or "")
            ),
            "inputProperties": _object(inputs, is_input=True)["properties"],
            **_object(outputs, is_input=False),
        }
        for root in (inputs, outputs):
            for shape in root.walk():
                if shape.kind == "enum":
                    choices = [{"value": choice} for choice in shape.choices]
                    types[shape.token] = {"type": "string", "enum": choices}
                elif shape.kind == "object" and shape is not root:
                    types[shape.token] = _object(shape, is_input=root is inputs)
    return {
        "name": PACKAGE,
        "version": version(),
        "description": importlib.metadata.metadata(PACKAGE)["Summary"],
        "resources": resources,
        "types": types,
        # Without these, Pulumi would name an SDK after the source from which the package was added.
        "language": {
            # `static` is a reserved word in JavaScript.
            "nodejs": {"packageName": PACKAGE, "moduleToPackage": {"static": "static_"}},
            "go": {"modulePath": _GO, "importBasePath": f"{_GO}/etcd"},
        },
    }


def _object(shape: Shape, is_input: bool) -> Json:
    """Return an object type's schema. `is_input` is true for arguments, and false for outputs."""
    return {
        "type": "object",
        "properties": {
            camel(key): _property(prop, is_input) for key, prop in shape.properties.items()
        },
        "required": [camel(key) for key, prop in shape.properties.items() if prop.required],
    }


def _property(prop: Property, is_input: bool) -> Json:
    # The description of a list of maps names the maps' keys. Those are data, so they are not
    # respelled.
    names_keys = [shape.kind for shape in prop.shape.walk()][:2] == ["array", "map"]
    # An output is secret if a sentence of its docstring, after the first, starts with "Secret".
    secret = {"secret": True} if not is_input and re.search(r"\. Secret\b", prop.text) else {}
    text = prop.text if names_keys else respell(prop.text)
    return {**_type(prop.shape, is_input), "description": text, **secret}


def _type(shape: Shape, is_input: bool) -> Json:
    parts = [_type(part, is_input and not shape.deferred) for part in shape.parts]
    plain = {"plain": True} if is_input and not shape.deferred else {}
    if shape.token:
        return {"$ref": f"#/types/{shape.token}", **plain}
    if shape.kind == "union":
        return {"oneOf": parts, **plain}
    if shape.kind == "array":
        return {"type": "array", "items": parts[0], **plain}
    if shape.kind == "map":
        if "$ref" in parts[0]:
            # For a plain item, Go's SDK generator would refer to a type that it never writes.
            parts[0].pop("plain", None)
        return {"type": "object", "additionalProperties": parts[0], **plain}
    return {"type": shape.kind, **plain}
