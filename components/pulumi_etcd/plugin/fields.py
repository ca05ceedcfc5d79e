"""The arguments and outputs that a class declares, read from its source for their docstrings."""

from __future__ import annotations

import ast
import functools
import importlib
import inspect
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

PLATFORMS = ("local", "aws", "gcp", "vsphere", "static")


@dataclass(frozen=True)
class Field:
    owner: type
    name: str
    annotation: ast.expr
    text: str
    """The docstring, on one line."""


def platform(name: str) -> ModuleType:
    return importlib.import_module(f"pulumi_etcd.{name}")


def fields(kind: type, without: Collection[type] = ()) -> Iterator[Field]:
    """Yield a class's public fields, after those of each base that is not in `without`."""
    definition = _definition(kind)
    for base in (resolve(kind, base) for base in definition.bases):
        if getattr(base, "__module__", "").startswith("pulumi_etcd.") and base not in without:
            yield from fields(base, without)
    for node, after in zip(definition.body, [*definition.body[1:], None], strict=True):
        if isinstance(node, ast.AnnAssign) and not ast.unparse(node.target).startswith("_"):
            text = ast.literal_eval(after.value) if isinstance(after, ast.Expr) else ""
            yield Field(kind, ast.unparse(node.target), node.annotation, " ".join(text.split()))


def resolve(owner: type, name: ast.AST) -> Any:
    """Return what a name, dotted or not, means in a class's module. A built-in gives None."""
    if isinstance(name, ast.Attribute):
        return getattr(resolve(owner, name.value), name.attr, None)
    return getattr(sys.modules[owner.__module__], ast.unparse(name), None)


@functools.cache
def _definition(kind: type) -> ast.ClassDef:
    (definition,) = ast.parse(inspect.getsource(kind)).body
    assert isinstance(definition, ast.ClassDef)
    return definition
