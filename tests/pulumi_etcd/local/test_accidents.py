"""A store that is put back, and a CA that expires, under the real engine."""

import json
import time

import pytest

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import Settings
from pulumi_etcd.certificates import material, signing
from pulumi_etcd.certificates.renewal import HOLD
from pulumi_etcd.local import keeper
from tests.support.accidents import copy_store
from tests.support.local import LocalCluster, power_off
from tests.support.waiting import wait_for


def voters(cluster):
    with cluster.client() as client:
        return {member.id for member in client.members()}


def all_say(cluster, words):
    cluster.wait(lambda: [words in s.sentence for s in cluster.statuses().values()] == [True] * 3)


def stored(cluster):
    return documents.load(Settings, (cluster.root / "store/settings.json").read_bytes())


def put_back(cluster, copy):
    store = cluster.root / "store"
    store.rename(copy.with_name("present"))
    copy.rename(store)


@pytest.mark.long
def test_a_store_that_is_put_back_shrinks_nothing_and_up_repairs_it(tmp_path):
    with LocalCluster(tmp_path, size=1) as cluster:
        cluster.up()
        copy_store(cluster.root / "store", tmp_path / "copy", "agent")
        cluster.up(size=3)
        members, published = voters(cluster), stored(cluster)

        put_back(cluster, tmp_path / "copy")
        all_say(cluster, "settings.json has gone back")
        assert voters(cluster) == members

        cluster.up()
        assert (stored(cluster).size, stored(cluster).serial) == (3, published.serial + 1)
        assert (cluster.root / f"store/agent/{published.agent}.pyz").exists()
        assert voters(cluster) == members and len(members) == 3
        assert cluster.stack.changes() == {}


@pytest.mark.long
def test_neither_garbage_nor_an_imported_state_nor_a_revert_locks_pulumi_out(tmp_path):
    with LocalCluster(tmp_path) as cluster:
        cluster.up()
        cluster.stack.run("stack", "export", "--file=early.json")
        for retention in ("2d", "3d"):
            cluster.up(backups={"retention": retention})
        for garbage, cause in ((b"", "empty"), (b"\xff{", "malformed")):
            (cluster.root / "store/settings.json").write_bytes(garbage)
            all_say(cluster, f"settings.json is {cause}: `pulumi up`")
            for member in cluster.pids():
                keeper.stop(cluster.root / "agents" / member)
            cluster.up()

        # Only the statuses still tell how far the serial has come.
        highest = stored(cluster).serial
        (cluster.root / "store/settings.json").unlink()
        cluster.stack.run("stack", "import", "--file=early.json")
        cluster.up(backups=None)
        assert stored(cluster).serial == highest + 1
        assert cluster.stack.changes() == {}


def writes_again(cluster, members):
    with cluster.writer() as writer:
        writer.wait()
    with cluster.client() as client:
        assert client.get("kept").value == b"yes"
    assert voters(cluster) == members
    assert min(s.certificates_expire for s in cluster.statuses().values()) > time.time() + 86400
    logs = [log.read_text() for log in cluster.root.glob("agents/*/agent.log")]
    assert ["that etcd trusts has expired" in log for log in logs] == [True] * 3
    assert cluster.stack.changes() == {}


def started(cluster):
    cluster.up()
    with cluster.client() as client:
        client.put("kept", b"yes")
    return voters(cluster)


@pytest.mark.long
def test_one_up_brings_back_a_cluster_whose_own_ca_has_expired(tmp_path):
    with LocalCluster(tmp_path) as cluster:
        members, stack = started(cluster), cluster.stack

        # Ten years pass.
        state = json.loads(stack.run("stack", "export", "--show-secrets").stdout)
        resources = state["deployment"]["resources"]
        secret = next(r for r in resources if r["urn"].endswith("-issuer"))["outputs"]["made"]
        made = json.loads(secret["plaintext"])
        ca = made["cas"]["default"]
        ca["cert"] = signing.authority("main etcd CA default", -0.01, ca["key"]).cert
        secret["plaintext"] = json.dumps(made)
        (tmp_path / "aged.json").write_text(json.dumps(state))
        stack.run("stack", "import", "--file", str(tmp_path / "aged.json"))
        power_off(cluster.root)
        stack.env[HOLD] = "1"
        cluster.up(wait=False)
        del stack.env[HOLD]
        all_say(cluster, "expired")

        cluster.up(wait=None)
        writes_again(cluster, members)


@pytest.mark.long
def test_a_users_ca_that_expires_under_a_running_cluster_is_swapped_in_one_up(tmp_path):
    theirs = {"name": "theirs", **vars(signing.authority("theirs", 10**5))}
    with LocalCluster(tmp_path, tls={"ca": [theirs]}) as cluster:
        began = time.monotonic()
        members = started(cluster)

        # It must outlast one roll, however slow this computer is.
        life = 30 + 2 * (time.monotonic() - began)
        theirs["cert"] = signing.authority("theirs", life / 3600, theirs["key"]).cert
        assert "or rotate it" in cluster.up().text
        wait_for(lambda: time.time() > material.end(theirs["cert"]) + 1, life + 10)

        assert "put a new CA in its place" in cluster.refusal()
        cluster.up(tls={"ca": ["next"]})
        writes_again(cluster, members)
