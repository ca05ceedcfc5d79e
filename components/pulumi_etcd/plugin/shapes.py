"""The type of each argument and output, in the terms of Pulumi's schema."""

from __future__ import annotations

import ast
import dataclasses
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import is_typeddict

from pulumi_etcd.plugin.fields import PLATFORMS, Field, fields, resolve

PACKAGE = "pulumi-etcd"

_SCALARS = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
_COLLECTIONS = {"Sequence": "array", "list": "array", "Mapping": "map", "dict": "map"}


@dataclass(frozen=True)
class Shape:
    kind: str
    """A scalar's name in the schema, `array`, `map`, `union`, `enum` or `object`."""
    parts: tuple[Shape, ...] = ()
    """A collection's item, or a union's alternatives."""
    token: str = ""
    choices: tuple[str, ...] = ()
    properties: Mapping[str, Property] = dataclasses.field(default_factory=dict)
    deferred: bool = False
    """Whether it may be an Output."""

    def walk(self) -> Iterator[Shape]:
        yield self
        for inner in (*self.parts, *(prop.shape for prop in self.properties.values())):
            yield from inner.walk()


@dataclass(frozen=True)
class Property:
    shape: Shape
    text: str
    required: bool


@functools.cache
def of_class(kind: type) -> Shape:
    """Return the shape of a TypedDict's keys, or of a component's outputs."""
    required = getattr(kind, "__required_keys__", None)
    properties = {
        field.name: Property(
            _shape(kind, field, field.annotation),
            field.text,
            required is None or field.name in required,
        )
        for field in fields(kind)
    }
    token = _token(kind, kind.__name__.removesuffix("Args"))
    return Shape("object", token=token, properties=properties)


def _shape(kind: type, field: Field, node: ast.expr) -> Shape:
    if isinstance(node, ast.BinOp):
        sides = (_shape(kind, field, node.left), _shape(kind, field, node.right))
        parts = [part for s in sides for part in (s.parts if s.kind == "union" else [s])]
        return Shape("union", tuple(parts))
    if isinstance(node, ast.Subscript):
        outer = ast.unparse(node.value).removeprefix("pulumi.")
        inner = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if outer in ("Input", "Output"):
            return dataclasses.replace(_shape(kind, field, inner[0]), deferred=True)
        if outer in _COLLECTIONS:
            return Shape(_COLLECTIONS[outer], (_shape(kind, field, inner[-1]),))
        if outer == "Literal":
            choices = tuple(map(ast.literal_eval, inner))
            if isinstance(choices[0], bool):
                return Shape("boolean")
            # Each platform gets its own enum type, since Go's SDK generator fails on one in
            # `index`.
            name = field.name.title().replace("_", "")
            return Shape("enum", token=_token(kind, name), choices=choices)
    elif ast.unparse(node) in _SCALARS:
        return Shape(_SCALARS[ast.unparse(node)])
    elif is_typeddict(named := resolve(field.owner, node)):
        return of_class(named)
    raise TypeError(f"{field.owner.__name__}.{field.name}: no schema for {ast.unparse(node)}")


def _token(owner: type, name: str) -> str:
    module = owner.__module__.split(".")[1]
    return f"{PACKAGE}:{module if module in PLATFORMS else 'index'}:{name}"
