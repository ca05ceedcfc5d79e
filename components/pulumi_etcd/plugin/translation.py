"""Translates another language's arguments into a Python program's, and the outputs back."""

from __future__ import annotations

import asyncio
from collections.abc import Set
from typing import Any, TypeVar

import pulumi
from pulumi.output import Unknown
from pulumi.resource import DependencyResource

from pulumi_etcd.plugin import wire
from pulumi_etcd.plugin.shapes import Shape
from pulumi_etcd.plugin.spelling import camel

T = TypeVar("T")
_UNDECLARED = Shape("undeclared")
"""The shape of a value that does not fit its declared one. Such a value is passed on unchanged, so
that the component refuses it with an error that names the argument."""


def argument(given: Any, shape: Shape, secret: bool = False, urns: Set[str] = frozenset()) -> Any:
    """Return an argument from the engine as a Python program would have given it.

    Secrecy and dependencies move down to the single values. Lists and mappings stay plain, because
    a component must read them before any Output is known.
    """
    value, own_secret, own_urns = wire.unwrap(given)
    secret, urns = secret or own_secret, urns | own_urns

    def inner(item: Any, within: Shape) -> Any:
        return argument(item, within, secret, urns)

    if isinstance(value, list):
        return [inner(item, _item(shape, "array")) for item in value]
    if isinstance(value, dict):
        known = {
            camel(name): (name, prop.shape)
            for name, prop in _as(shape, "object").properties.items()
        }
        places = {key: known.get(key) or (key, _item(shape, "map")) for key in value}
        return {name: inner(value[key], within) for key, (name, within) in places.items()}
    unknown = isinstance(value, Unknown)
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    if value is None or not (unknown or secret or (urns and shape.deferred)):
        return value
    resources: set[pulumi.Resource] = {DependencyResource(urn) for urn in urns}
    return pulumi.Output(resources, _done(value), _done(not unknown), _done(secret))


def output(value: Any, shape: Shape) -> Any:
    """Return an output with its declared keys in camelCase.

    The keys of a map stay as they are, because they are the user's own names.
    """
    if isinstance(value, pulumi.Output):
        return value.apply(lambda known: output(known, shape))
    if shape.kind == "object":
        given = ((key, prop) for key, prop in shape.properties.items() if key in value)
        return {camel(key): output(value[key], prop.shape) for key, prop in given}
    if shape.kind == "map":
        return {key: output(item, shape.parts[0]) for key, item in value.items()}
    return [output(item, shape.parts[0]) for item in value] if shape.kind == "array" else value


def _as(shape: Shape, kind: str) -> Shape:
    """Return the shape, or its alternative in a union, that is of this kind. Else `_UNDECLARED`."""
    options = shape.parts if shape.kind == "union" else (shape,)
    return next((option for option in options if option.kind == kind), _UNDECLARED)


def _item(shape: Shape, kind: str) -> Shape:
    """Return the shape of the items of an `array` or a `map`, or `_UNDECLARED`."""
    return next(iter(_as(shape, kind).parts), _UNDECLARED)


def _done(value: T) -> asyncio.Future[T]:
    future: asyncio.Future[T] = asyncio.Future()
    future.set_result(value)
    return future
