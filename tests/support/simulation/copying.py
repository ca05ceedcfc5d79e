"""A quicker `dataclasses.replace`, since the rules spend a third of a long run in that."""

import dataclasses
import sys

_COPIERS = {}


def replace(original, /, **changes):
    key = type(original), *changes
    if key not in _COPIERS:
        _COPIERS[key] = _copier(*key)
    return _COPIERS[key](original, changes)


def _copier(kind, *changed):
    """A function that is written for these fields. PyPy is slow to pass many arguments by name."""
    names = [field.name for field in dataclasses.fields(kind)]
    assert set(changed) <= set(names)
    values = (f"changes[{name!r}]" if name in changed else f"original.{name}" for name in names)
    return eval(f"lambda original, changes: kind({', '.join(values)})", {"kind": kind})


def users():
    """The modules that have imported `dataclasses.replace`."""
    ours = (m for name, m in sys.modules.items() if name.startswith(("etcd_bootstrap.", "tests.")))
    return [module for module in ours if vars(module).get("replace") is dataclasses.replace]
