"""`duties(view)`: the background jobs that should run now."""

from __future__ import annotations

from typing import Any

from etcd_bootstrap.rules.duties import inspecting, proving, shipping, snapshots
from etcd_bootstrap.rules.model.jobs import Duty
from etcd_bootstrap.rules.model.view import StoreState, View
from etcd_bootstrap.rules.upkeep import divergence

_WITH_A_STORE = (
    shipping.ship,
    inspecting.inspect,
    inspecting.audit,
    snapshots.take,
    snapshots.prune,
    shipping.merge,
    shipping.copy,
    proving.record_checkpoint,
    proving.drill,
)


def duties(view: View) -> list[Duty[Any]]:
    rules = (divergence.watch, *(() if view.store is StoreState.NONE else _WITH_A_STORE))
    return [duty for duty in (rule(view) for rule in rules) if duty]
