"""Ways to take a guard out of the rules. Each is given the real function, and returns another."""

from dataclasses import replace


def always(value):
    return lambda _: lambda *_: value


def without_checkpoints(plan_from):
    return lambda catalog, origin: replace(plan_from(catalog, origin), checkpoints=())
