"""The jobs on etcd's history. `rules.duties.compacting` says when each runs."""

from __future__ import annotations

from dataclasses import replace

from etcd_bootstrap.etcd.client import Client
from etcd_bootstrap.rules.model.jobs import CheckCompaction, CompactEarly, Growth
from etcd_bootstrap.rules.model.view import View


def compact_early(client: Client, duty: CompactEarly) -> int:
    if duty.revision:
        client.compact(duty.revision)
    return client.status().db_in_use


def check(client: Client, duty: CheckCompaction, view: View) -> Growth:
    if not duty.grown:
        return Growth(duty.since.revision, view.me.db_in_use)
    if client.is_compacted(duty.since.revision):
        return Growth(view.revision, view.me.db_in_use)
    return replace(duty.since, uncompacted=True)
