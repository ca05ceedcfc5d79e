"""The plugin under the real engine, called as an SDK calls it, on a running `local` cluster."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from etcd_bootstrap.etcd.client import Client
from pulumi_etcd.local import keeper
from tests.support import local, plugin
from tests.support.engine import Stack
from tests.support.pki import client_context
from tests.support.ports import free_ports
from tools.etcd import link_for_tests

PROGRAM = f"""{plugin.PROGRAM}
for name in args.pop("names", ["main"]):
    cluster = Remote("local", name, args)
for key in ("endpoints", "caCert", "clients", "storeUrl"):
    pulumi.export(key, getattr(cluster, key))
"""


class Site:
    def __init__(self, folder):
        link_for_tests()
        self.data = folder / "data"
        self.stack = plugin.add_plugin(Stack(folder / "project", PROGRAM))
        self.args = {"size": 1, "clients": ["my_app"], "dataDir": str(self.data)}
        self.args["basePort"] = free_ports(15)[0]

    def run(self, *command, **changes):
        self.stack.declare({**self.args, **changes})
        where = {"cwd": self.stack.folder, "env": self.stack.env}
        return subprocess.run(command, **where, capture_output=True, text=True)

    def review(self, **changes):
        command = (sys.executable, "-m", "pulumi_etcd.review", "preview", "--stack=test")
        return self.run(*command, **changes)

    def running(self):
        return sum(map(keeper.held, self.data.rglob("etcd.pid")))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("plugin"))
    try:
        site.stack.up(site.args)
        yield site
    finally:
        local.power_off(site.data)


@pytest.fixture
def fresh(tmp_path):
    yield Site(tmp_path)
    local.power_off(tmp_path)


def test_the_outputs_let_a_client_in(site):
    outputs = site.stack.outputs()
    assert outputs["endpoints"] == [f"https://127.0.0.1:{site.args['basePort']}"]
    context = client_context(outputs["caCert"], **outputs["clients"]["my_app"])
    with contextlib.closing(Client("127.0.0.1", site.args["basePort"], context, 20)) as client:
        assert client.has_quorum()


def test_the_state_holds_no_pickle_and_no_key_in_the_clear(site):
    resources = site.stack.resources()
    assert "pulumi-etcd:index:LocalIssuer" in {one["type"] for one in resources}
    state = json.dumps(resources)
    assert "BEGIN CERTIFICATE" in state
    assert "PRIVATE KEY" not in state and "__provider" not in state


def test_the_command_finds_the_cluster(site):
    command = Path(sys.prefix, "bin", "pulumi-etcd")
    assert "main-0" in site.run(command, "status").stdout
    assert "ETCDCTL_KEY" in site.run(command, "env", "my_app").stdout


def test_the_review_sees_a_restart(site):
    review = site.review(etcdSettings={"snapshot-count": 5000})
    assert review.returncode == 0 and "`main`: **a rolling restart**" in review.stdout


def test_an_error_spells_the_setting_as_the_caller_does(site):
    run = site.stack.preview({**site.args, "recovery": {"maxBackupAge": "old"}}, check=False)
    assert 'EtcdCluster "main": recovery.maxBackupAge must be a duration' in run.text
    assert run.code != 0


@pytest.mark.long
def test_a_refresh_and_a_preview_find_no_change(site):
    site.stack.run("refresh", "--yes", "--skip-preview", "--expect-no-changes")
    assert site.stack.changes(site.args) == {}


@pytest.mark.long
def test_a_resources_refusal_is_respelled_and_the_review_knows_it_for_one(site):
    moved = site.stack.preview({**site.args, "basePort": free_ports(5)[0]}, check=False)
    assert moved.code != 0 and "basePort cannot change" in moved.text
    review = site.review(version="3.4.23")
    assert review.returncode == 1 and "The change is refused" in review.stdout


@pytest.mark.long
def test_the_clusters_of_a_stack_know_of_each_other(fresh):
    run = fresh.stack.preview({**fresh.args, "names": ["a", "b"]}, check=False)
    assert run.code != 0 and f"basePort {fresh.args['basePort']} gives it ports" in run.text


@pytest.mark.long
def test_a_gate_that_fails_ends_the_up_with_its_reason(fresh):
    run = fresh.stack.up({**fresh.args, "timeout": "1ms"}, check=False)
    assert run.code != 0 and 'EtcdCluster "main" has not caught up' in run.text
    fresh.stack.destroy()
    assert fresh.running() == 0


@pytest.mark.long
def test_a_python_programs_cluster_moves_to_the_plugin_with_no_replacement(fresh):
    program = fresh.stack.folder / "__main__.py"
    remote = program.read_text()
    program.write_text(remote.replace(PROGRAM, local.PROGRAM))
    spelled = {"dataDir": "data_dir", "basePort": "base_port"}
    fresh.stack.up({spelled.get(key, key): value for key, value in fresh.args.items()})
    before = fresh.stack.outputs()["clients"], next(fresh.data.rglob("etcd.pid")).read_text()

    program.write_text(remote)
    fresh.stack.up(fresh.args)
    after = fresh.stack.outputs()["clients"], next(fresh.data.rglob("etcd.pid")).read_text()
    assert after == before and fresh.running() == 1
    assert fresh.stack.changes() == {}
