"""A cluster that the release made with `version` unset, under nothing but `pulumi up`."""

import contextlib
import json
import os
import sys
from pathlib import Path

import pytest

from etcd_bootstrap.etcd import versions
from tests.promises.project import Project
from tests.support.local import LocalCluster
from tests.support.releases import ReleaseServer
from tools import release
from tools.etcd import etcd

pytestmark = [pytest.mark.own_versions, pytest.mark.timeout(1200)]
OLD, NEWEST = release.LATEST.etcd, str(versions.DEFAULT)


@contextlib.contextmanager
def released_cluster(folder, server, **args):
    """Only the release's etcd is at hand, so any other comes from the mirror."""
    with LocalCluster(folder, version=None, mirror=server.mirror, **args) as cluster:
        stack = cluster.stack
        project = Project(stack, release.LATEST)
        folders = stack.env["PATH"].split(os.pathsep)
        (programs := folder / "bin").mkdir()
        (programs / "pulumi").symlink_to(stack.cli)
        without_etcd = [str(programs), *(f for f in folders if not Path(f, "etcd").exists())]
        stack.env.update(server.environment, PATH=os.pathsep.join(without_etcd))
        (shelf := stack.folder / ".tools/etcd").mkdir(parents=True)
        (shelf / OLD).symlink_to(etcd(OLD))
        cluster.up()
        assert runs(cluster) == {OLD}
        project.upgrade()
        yield cluster


def runs(cluster):
    found = {cluster.outputs["version"]}
    for index in range(len(cluster.outputs["members"])):
        with cluster.client(index=index) as client:
            found.add(client.status().version)
    return found


def member_ids(cluster):
    return {name: (s.member_id, s.generation) for name, s in cluster.statuses().items()}


@pytest.mark.long
def test_it_stays_while_its_mirror_lacks_the_newest_and_then_follows_and_loses_nothing(tmp_path):
    with (
        ReleaseServer(tmp_path / "server") as server,
        released_cluster(tmp_path, server) as cluster,
    ):
        published = server.publish_build("official", NEWEST)
        members = member_ids(cluster)
        with cluster.writer() as writer:
            writer.wait()
            preview = cluster.stack.preview().text
            assert f"it stays on etcd {OLD}: this computer cannot download" in preview
            assert "Add it to the mirror" in preview and "etcd#18667" in preview
            cluster.up()
            assert runs(cluster) == {OLD}

            (server.folder / "mirror").symlink_to("official")
            assert f"it goes from etcd {OLD} to {NEWEST}" in cluster.up().text
            assert runs(cluster) == {NEWEST}
            writer.wait()
        writer.assert_nothing_lost()
        assert member_ids(cluster) == members
        settings = json.loads((cluster.root / "store/settings.json").read_text())
        assert settings["downloads"]["checksums"] == published
        assert cluster.stack.changes() == {}


@pytest.mark.long
def test_the_scheduled_renewal_is_not_held_up_by_a_step_and_does_not_take_it(tmp_path):
    with (
        ReleaseServer(tmp_path / "server") as server,
        released_cluster(tmp_path, server, size=1) as cluster,
    ):
        cluster.up()
        server.publish_build("official", NEWEST)
        (server.folder / "mirror").symlink_to("official")
        review = (sys.executable, "-m", "pulumi_etcd.review")
        verdict = cluster.stack.execute(*review, "preview", "--stack=test").stdout
        assert f"goes from {OLD} to {NEWEST}" in verdict
        assert "Not renewing" not in cluster.stack.execute(*review, "renew", "--stack=test").text
        assert cluster.stack.outputs()["version"] == OLD


@pytest.mark.long
def test_if_only_the_operator_can_download_it_one_up_fails_and_the_next_gives_the_step_up(tmp_path):
    with (
        ReleaseServer(tmp_path / "server") as server,
        released_cluster(tmp_path, server) as cluster,
    ):
        cluster.up()
        # The agents keep the environment in which they started, and so do not trust this server.
        with ReleaseServer(tmp_path / "other") as other, cluster.writer() as writer:
            other.publish_build("official", NEWEST)
            (other.folder / "mirror").symlink_to("official")
            trusted = "".join((one.folder / "ca.pem").read_text() for one in (server, other))
            (tmp_path / "both.pem").write_text(trusted)
            cluster.stack.env.update(other.environment, SSL_CERT_FILE=str(tmp_path / "both.pem"))
            failed = cluster.up(check=False, mirror=other.mirror)
            assert failed.code != 0 and f"etcd {NEWEST} cannot be installed" in failed.text
            assert f"the step to {NEWEST} failed" in cluster.up().text
            assert runs(cluster) == {OLD}
            assert cluster.stack.changes() == {}
            writer.wait()
        writer.assert_nothing_lost()
