"""Respells arguments and outputs for other languages, in which `base_port` is `basePort`."""

from __future__ import annotations

import functools
import re

from pulumi_etcd.plugin import shapes
from pulumi_etcd.plugin.fields import PLATFORMS, platform

# Matches a snake_case word, unless it touches a slash or a hyphen. Then it is part of a path, or of
# a name that the user chose.
_WORD = re.compile(r"(?<![\w/-])[a-z0-9]+(?:_[a-z0-9]+)+(?![\w/-])")


def camel(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


def respell(text: str) -> str:
    """Return a message or a docstring with each argument's and output's name in camelCase."""
    return _WORD.sub(lambda word: camel(word[0]) if word[0] in _names() else word[0], text)


@functools.cache
def _names() -> frozenset[str]:
    classes = (
        kind for m in map(platform, PLATFORMS) for kind in (m.EtcdClusterArgs, m.EtcdCluster)
    )
    every = (shape for kind in classes for shape in shapes.of_class(kind).walk())
    return frozenset(name for shape in every for name in shape.properties)
