"""Which job carries out each kind of duty."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from etcd_bootstrap.agent.data_dir import DataDir
from etcd_bootstrap.agent.jobs.archiving import Archiving
from etcd_bootstrap.agent.jobs.comparing import Comparer
from etcd_bootstrap.agent.jobs.proving import Proving
from etcd_bootstrap.agent.jobs.shipping import Shipping
from etcd_bootstrap.agent.jobs.watching import RevisionWatch
from etcd_bootstrap.agent.observe.timekeeper import Timekeeper
from etcd_bootstrap.agent.own_etcd import OwnEtcd
from etcd_bootstrap.agent.runner import Work
from etcd_bootstrap.platforms.base import Platform
from etcd_bootstrap.rules.model import jobs


def work(
    platform: Platform, etcd: OwnEtcd, data_dir: DataDir, comparer: Comparer, clock: Timekeeper
) -> dict[type[jobs.Duty[Any]], Work]:
    store, sampler = platform.store, comparer.own
    always: dict[type[jobs.Duty[Any]], Work] = {
        jobs.CompareRevisions: RevisionWatch(sampler, data_dir.log, data_dir.database),
    }
    if store is None:
        return always
    archiving = Archiving(platform, store, etcd, clock, comparer.require_agreement)
    proving = Proving(store, etcd, data_dir, sampler, clock, Path(platform.boot.binaries))
    return {
        **always,
        jobs.Ship: Shipping(store, etcd, data_dir, clock),
        jobs.Inspect: archiving.inspect,
        jobs.Audit: archiving.audit,
        jobs.Merge: archiving.merge,
        jobs.TakeSnapshot: archiving.take_snapshot,
        jobs.Prune: archiving.prune,
        jobs.CopyToSecondStore: archiving.copy,
        jobs.RecordCheckpoint: proving.record_checkpoint,
        jobs.Drill: proving.drill,
    }
