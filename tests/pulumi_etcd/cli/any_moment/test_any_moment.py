"""Whatever clients, clocks and the store have done, a restore gives what the cluster held.

Where it cannot, it refuses with the cause, or says exactly what is lost. Each seed lives one real
cluster's life, harms its store, restores revisions and times with the command, and then has the
agents restore it after the loss of every disk. `make seeds` runs many.
"""

import math
import os
import random
import re
import time
from datetime import datetime, timezone

import pytest

from etcd_bootstrap.archive.moments import PRECISION
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.etcd.files import snapshot
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.orders import RestoreOrder
from pulumi_etcd.cli import points
from tests.pulumi_etcd.cli.any_moment import harm, life
from tests.support import own_tools
from tests.support.accidents import catalog_of, checkpointed, lose_disks
from tests.support.cluster import QUICK, SHIPPED, Cluster
from tests.support.etcd import Etcd

SEEDS = range(*map(int, os.environ.get("TEST_SEEDS", "2").split()))
QUICK_ELECTION = {"heartbeat-interval": "10", "election-timeout": "100"}


class Trial:
    def __init__(self, cli, cluster, tools, truth, folder):
        self.cli, self.cluster, self.tools, self.truth, self.folder = (
            cli,
            cluster,
            tools,
            truth,
            folder,
        )
        self.files = (folder / f"{number}.db" for number in range(1000))
        self.had_gaps = bool(truth.refusals) and versions.can_diverge(tools.name)
        self.harmed, self.at_risk = False, math.inf
        """A restore past this revision may be refused."""

    def download(self, *goal):
        """What a real etcd serves from the file, or the command's refusal."""
        file = next(self.files)
        ran = self.cli(
            "download", "--store", self.cluster.store.path.as_uri(), *goal, "-o", file, code=None
        )
        assert file.exists() == (ran.code == 0)
        return ran.err if ran.code else self._served_from(file)

    def check_revision(self, revision):
        got = self.download("--revision", revision)
        if isinstance(got, str):
            assert revision > self.at_risk or self.had_gaps, got
        elif got != self.truth.states[revision]:
            # Where the log does not lead to it, a snapshot of that revision is a moment later.
            exact = [b for b in catalog_of(self.cluster).backups if b.revision == revision]
            held = self.truth.states[revision]
            wrong = [(kind, got[kind], held[kind]) for kind in held if got[kind] != held[kind]]
            assert exact and (revision > self.at_risk or self.had_gaps), f"{revision}: {wrong}"
            assert (got["revision"], got["keys"]) == (revision, self.truth.keys[revision])

    def check_time(self, moment):
        times = self.truth.times
        least = max((r for _, ended, r in times if ended < moment - PRECISION), default=1)
        most = min(r for _, ended, r in times if ended >= moment)
        got = self.download("--at", datetime.fromtimestamp(moment, timezone.utc).isoformat())
        if isinstance(got, str):
            explained = re.search("clock|nearest moments", got)
            assert explained or most >= self.at_risk or self.had_gaps, got
        else:
            assert least <= got["revision"] <= most
            assert got["keys"] == self.truth.keys.get(got["revision"], got["keys"])

    def check_local_fault(self, rng):
        """The command names it, and finds no fault with the data."""
        with self.broken(rng) as program:
            ran = self.cli("verify", "--store", self.cluster.store.path.as_uri(), code=1)
        said = ran.err.splitlines()[-1]
        if "no fault was found" in said:
            assert re.search(rf"[ /]{program}\b", said), said
        else:  # It met the harm before it needed that program.
            assert self.harmed and re.search("is damaged|lacks", said), said

    def check_loss_of_every_disk(self, rng):
        cluster, final = self.cluster, self.truth.final
        with self.broken(rng):
            lose_disks(cluster.nodes)
            cluster.order(restore=RestoreOrder(1))
            time.sleep(rng.choice([0, 0, 2]))
        cluster.settle(generation=2)
        report = cluster.record.restored
        with cluster.nodes[0].client() as client:
            got, revision = life.state(client), final["revision"] - report.lost_revisions
        assert got["keys"] == self.truth.keys[revision], report
        assert revision >= min(self.at_risk, final["revision"]) or self.had_gaps, report
        assert revision >= Backup.parse(report.source).revision
        if not (report.lost_revisions or report.omission):
            kinds = "leases", "users", "roles", "auth"
            assert [got[kind] for kind in kinds] == [final[kind] for kind in kinds]

    def broken(self, rng):
        return own_tools.broken(
            self.tools, rng.choice(["etcd", "etcdutl"]), rng.choice(own_tools.FAULTS)
        )

    def _served_from(self, file):
        twin = Etcd(file.with_suffix(""), "twin", self.tools.name, self.cluster.pki, QUICK_ELECTION)
        url = twin.machine.peer_url
        options = {"token": "test", "bump": 0, "has_hash": True, "initial_cluster": f"twin={url}"}
        snapshot.restore(twin.tools, file, twin.data_dir, name="twin", peer_url=url, **options)
        twin.start()
        try:
            twin.wait()
            return life.state(twin.client)
        finally:
            twin.client.close()
            twin.kill()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_restore_gives_what_the_cluster_held_or_says_where_it_stops(
    cli, tmp_path, monkeypatch, seed
):
    rng = random.Random(seed)
    with Cluster(tmp_path, size=(3, 1)[seed % 2], backups=SHIPPED, timeouts=QUICK) as cluster:
        tools = own_tools.link(cluster)
        monkeypatch.setattr(points, "tools_of", lambda _: lambda _: tools)
        monkeypatch.setattr(points, "HEARTBEAT", 0.0)
        cluster.form()
        time.sleep(1.0)  # The first snapshot covers moments from the next whole second.
        truth = life.live(cluster, rng)
        checkpointed(cluster, truth.final["revision"])
        cluster.until(lambda: not cluster.leader.status.log.trouble)
        for node in cluster.nodes:
            node.power_off()

        trial, catalog = Trial(cli, cluster, tools, truth, tmp_path), catalog_of(cluster)
        kind = rng.choice([*harm.KINDS, *(harm.OF_SNAPSHOTS if len(catalog.backups) > 1 else ())])
        at_risk = kind(cluster.store, catalog, rng, truth)
        made_up_for = kind in harm.OF_SNAPSHOTS and not trial.had_gaps
        trial.harmed = at_risk is not None
        trial.at_risk = math.inf if at_risk is None or made_up_for else at_risk
        print(f"{kind.__name__} past revision {at_risk}, and {truth.refusals} refusals")

        for revision in rng.sample(sorted(truth.states), 2):
            trial.check_revision(revision)
        trial.check_time(rng.uniform(truth.times[0][1], truth.times[-1][1]))
        trial.check_local_fault(rng)
        trial.check_loss_of_every_disk(rng)
