"""Real bundles changing under their keepers, with the test writing what a new package would."""

import hashlib
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import etcd_bootstrap
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import Boot, Settings
from etcd_bootstrap.formats.store_keys import SETTINGS
from etcd_bootstrap.rules.reporting.verdict import progress
from etcd_bootstrap.stores.directory import DirectoryStore
from pulumi_etcd.local import keeper
from pulumi_etcd.userdata import bundle
from tests.support.local import LocalCluster, power_off

BROKEN_PLANNER = """
_plan, _views = plan, []

def plan(view):
    import time
    _views.append(view)
    if len(_views) > 2:
        {}
    return _plan(view)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with LocalCluster(tmp_path_factory.mktemp("new-agent")) as cluster:
        cluster.up()
        yield cluster


def publish(cluster, folder, addition):
    """Gives the new agent's SHA-256, and a function that tells what `pulumi up` would see."""
    source = shutil.copytree(Path(etcd_bootstrap.__file__).parent, folder / "etcd_bootstrap")
    with open(source / "rules/planner.py", "a") as planner:
        planner.write(addition)
    agent, store = bundle.build(source), DirectoryStore(cluster.root / "store")
    settings = documents.load(Settings, store.read(SETTINGS).data)
    document = documents.dump(replace(settings, agent=agent.sha256, serial=settings.serial + 1))
    store.write(agent.key, agent.data)
    store.write(SETTINGS, document)
    wanted = documents.fingerprint(document)
    return agent.sha256, lambda: progress(cluster.statuses().values(), wanted, 3)


def installed(cluster):
    bundles = sorted(cluster.root.glob("agents/*/agent.pyz"))
    return [hashlib.sha256(path.read_bytes()).hexdigest() for path in bundles]


def changes(cluster):
    logs = sorted(cluster.root.glob("agents/*/agent.log"))
    return [path.read_text().count("changing to the new agent") for path in logs]


@pytest.mark.parametrize(
    ("fault", "words"),
    [("1 / 0", "crashed"), pytest.param("time.sleep(3600)", "hung", marks=pytest.mark.long)],
)
def test_an_agent_that_passes_its_check_and_then_fails_reaches_one_member_and_is_taken_back(
    cluster, tmp_path, fault, words
):
    bundles, pids, tries = installed(cluster), cluster.pids(), sum(changes(cluster))
    _, state = publish(cluster, tmp_path, BROKEN_PLANNER.format(fault))
    cluster.wait(lambda: all(words in status.failure for status in cluster.statuses().values()))
    assert f"went back to its old agent: the new agent {words}" in state().reason
    assert (installed(cluster), cluster.pids()) == (bundles, pids)
    assert sum(changes(cluster)) == tries + 1


@pytest.mark.long
def test_an_agent_that_crashes_only_after_its_trial_is_taken_back_too(cluster, tmp_path):
    bundles, pids = installed(cluster), cluster.pids()
    _, state = publish(cluster, tmp_path, BROKEN_PLANNER.format("1 / view.me.agent_on_trial"))
    cluster.wait(lambda: state().failed and installed(cluster) == bundles)
    assert "went back to its old agent: the new agent kept crashing" in state().reason
    assert cluster.pids() == pids


@pytest.mark.long
def test_a_sound_agent_reaches_every_member_and_stops_no_etcd(cluster, tmp_path):
    pids = cluster.pids()
    sha256, state = publish(cluster, tmp_path, "# The next release.\n")
    cluster.wait(lambda: state().done)
    assert (installed(cluster), cluster.pids()) == ([sha256] * 3, pids)


@pytest.mark.long
def test_the_others_take_an_agent_while_one_is_down_and_it_follows_when_it_is_back(
    cluster, tmp_path
):
    home = cluster.root / "agents/main-0"
    power_off(home)
    old, (sha256, state) = installed(cluster)[0], publish(cluster, tmp_path, "# A later one.\n")
    cluster.wait(lambda: installed(cluster) == [old, sha256, sha256])
    cluster.wait(lambda: "gets no answer from it, after: " in state().reason)
    boot = documents.load(Boot, (home / "boot.json").read_bytes())
    keeper.start(boot, (home / "agent.pyz").read_bytes())
    cluster.wait(lambda: state().done)
    assert installed(cluster) == [sha256] * 3
