"""`status` says what could be restored now, against a real agent and real etcd."""

import json
import shutil
from dataclasses import replace

import pytest

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.store_keys import SETTINGS
from pulumi_etcd.cli import asking
from tests.support.accidents import chunks_of, put, shipped
from tests.support.cluster import SHIPPED, UNMERGED, Cluster


@pytest.fixture
def cluster(tmp_path):
    (tmp_path / "second").mkdir()
    policy = replace(SHIPPED, copy_to=str(tmp_path / "second"))
    with Cluster(tmp_path, size=1, backups=policy, timeouts=UNMERGED) as cluster:
        cluster.options["heartbeat"] = "1"
        cluster.form().store.write(SETTINGS, documents.dump(cluster.settings))
        yield cluster


@pytest.fixture
def check(cli, cluster):
    url = cluster.store.path.as_uri()
    return lambda *more, code: cli("status", "--check", "--store", url, *more, code=code).out


def test_with_its_agent_dead_or_hung_a_cluster_is_not_protected(cluster, check, monkeypatch):
    (node,) = cluster.nodes
    shipped(cluster, put(cluster, "shipped"))
    assert "s behind" in check(code=0)

    monkeypatch.setattr(asking, "OVERDUE", 2.0)
    (node.home / "hang").touch()
    cluster.until(lambda: node.status.heartbeat - node.status.time > 2)
    assert "are not protected" in check(code=1)

    monkeypatch.undo()
    node.kill_agent()
    shown = check(code=1)
    assert shown.startswith("test: degraded: 1 of 1") and "; writes since 20" in shown
    assert "Shipped log: not current since 20" in shown and "no agent ships it" in shown
    assert "no agent copies to it" in shown


def test_what_the_store_has_lost_shows_before_any_agent_has_noticed(cluster, check):
    for key in "abc":
        shipped(cluster, put(cluster, key))
    cluster.store.delete(chunks_of(cluster)[-2].key)
    assert "the log lacks entries" in check(code=1)

    shutil.rmtree(cluster.store.path / "backups")
    assert "Last backup: none" in check(code=1)
    (shown,) = json.loads(check("--json", code=1))["clusters"]
    assert shown["last_backup"] is None and "no sound snapshot" in shown["log"]["trouble"]
