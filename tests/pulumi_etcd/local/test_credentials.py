"""Revocations, passwords and lifetimes, under the real engine."""

import json
import shutil
import subprocess
import time

import pytest
import yaml
from cryptography import x509

from etcd_bootstrap.etcd.client import Rejected
from pulumi_etcd.review.verdict import Impact, read_steps, verdicts
from tests.support.local import LocalCluster
from tests.support.pki import Authority, client_context
from tools.debian import debian
from tools.etcd import etcd

long = pytest.mark.long


def previewed(cluster, **changes):
    run = cluster.stack.preview({**cluster.args, **changes}, "--json", "--show-sames")
    return verdicts(read_steps(json.loads(run.stdout)))[0]


def test_a_removed_client_is_refused_with_every_certificate_that_it_had(tmp_path):
    with LocalCluster(tmp_path, size=1, clients=["app", "gone"]) as cluster:
        cluster.up()
        first, before = cluster.context("gone"), cluster.pids()
        cluster.up(tls={"validity": "30d"})
        renewed = cluster.context("gone")
        assert cluster.admits(first) and cluster.admits(renewed) and cluster.pids() == before

        assert previewed(cluster, clients=["app"]).impact is Impact.RESTART
        assert "revoking certificates (client-gone: " in cluster.up(clients=["app"]).text
        assert not cluster.admits(first) and not cluster.admits(renewed)
        assert cluster.admits(cluster.context()) and cluster.pids() != before


@long
def test_leaked_keys_are_replaced_in_one_up_each_and_a_name_comes_back_with_a_new_key(tmp_path):
    with LocalCluster(tmp_path, clients=["app", "other"]) as cluster:
        cluster.up()
        leaked, first = cluster.context("other"), cluster.outputs["clients"]["other"]
        keys = json.loads((cluster.root / "agents/main-0/keys.json").read_text())
        members = [
            client_context(keys["client_ca"], **keys[k]) for k in ("admin", "server", "peer")
        ]
        assert all(map(cluster.admits, members))
        with cluster.writer() as writer:
            cluster.up(tls={"key_versions": {"client-other": 2}})
            assert not cluster.admits(leaked) and cluster.admits(cluster.context("other"))
            cluster.up(tls={"key_versions": {"members": 2}}, clients=["app"])
            assert not any(map(cluster.admits, members))
            before = cluster.pids()
            cluster.up(clients=["app", "other"])
            writer.wait()
        writer.assert_nothing_lost()
        assert cluster.outputs["clients"]["other"]["key"] != first["key"]
        assert not cluster.admits(leaked) and cluster.admits(cluster.context("other"))
        assert cluster.pids() == before and cluster.stack.changes() == {}


@long
def test_a_certificate_that_the_state_never_knew_is_revoked_by_its_serial(tmp_path):
    shared = Authority("shared")
    tls = {"ca": [{"name": "shared", "cert": shared.cert, "key": shared.key}]}
    theirs = shared.issue("of another cluster")
    printed = subprocess.check_output(
        ["openssl", "x509", "-noout", "-serial"], input=theirs.cert, text=True
    )
    with LocalCluster(tmp_path, size=1, tls=tls) as cluster:
        cluster.up()
        assert cluster.admits(client_context(shared.cert, **vars(theirs)))
        cluster.up(tls={**tls, "revoked": [printed]})
        assert not cluster.admits(client_context(shared.cert, **vars(theirs)))


@long
def test_a_password_is_a_secret_at_every_step_and_the_command_logs_in_with_it(tmp_path):
    given = "an 'odd' $pass: word"
    auth = {"app": {"write": ["/app/"], "password": given}, "made": {"password": True}, "plain": {}}
    with LocalCluster(tmp_path, size=1, clients=list(auth), auth=auth) as cluster:
        said = cluster.up().text
        made = cluster.outputs["clients"]["made"]["password"]
        assert cluster.outputs["clients"]["app"]["password"] == given
        assert "password" not in cluster.outputs["clients"]["plain"]
        assert cluster.stack.changes() == {}

        exports = cluster.command("env", "app").stdout
        etcdctl = f"{exports}\n{etcd() / 'etcdctl'} --command-timeout=60s --dial-timeout=60s"
        subprocess.check_call(["sh", "-ec", f"{etcdctl} put /app/key first"])
        cluster.command("backup")
        subprocess.check_call(["sh", "-ec", f"{etcdctl} put /app/key second"])
        cluster.command("restore", "latest", "--prefix=/app/", "--client=app", "--yes")
        with cluster.client() as client:
            with pytest.raises(Rejected, match=r"permission denied|user name is empty"):
                client.get("/app/key")
            client.log_in("app", given)
            assert client.get("/app/key").value == b"first"

        section = yaml.safe_load(cluster.command("env", "app", "--format=patroni").stdout)
        assert section["etcd3"]["password"] == given
        refused = cluster.command("env", "plain", "--format=patroni", check=False)
        assert refused.code and "auth.plain.password" in refused.text

        written = [*cluster.root.glob("store/**/*"), *cluster.root.glob("agents/*/*.log")]
        seen = [said, exports, json.dumps(cluster.stack.resources())]
        seen += [path.read_text(errors="replace") for path in written if path.is_file()]
        assert not [text for text in seen if given in text or made in text]

        cluster.up(tls={"key_versions": {"client-made": 2}})
        with cluster.client("made") as client:
            client.log_in("made", cluster.outputs["clients"]["made"]["password"])
            with pytest.raises(Rejected, match="authentication failed"):
                client.log_in("made", made)


def wrong_clock(folder, offset):
    """The environment for Pulumi's Python. The agents do not inherit it."""
    (library,) = debian("libfaketime/bookworm").rglob("libfaketimeMT.so.1")
    # This libfaketime breaks Python's `sleep`, and the next one needs a newer C library.
    (folder / "sitecustomize.py").write_text(
        "import select, time\ntime.sleep = lambda seconds: select.select([], [], [], seconds)"
    )
    return {
        "LD_PRELOAD": str(library),
        "FAKETIME": offset,
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "PYTHONPATH": str(folder),
    }


@long
def test_up_names_the_clock_of_a_computer_that_is_20_minutes_ahead(tmp_path):
    with LocalCluster(tmp_path, size=1, timeout="30s") as cluster:
        cluster.stack.env |= wrong_clock(tmp_path, "+20m")
        assert "the clock of the computer that issued it was ahead" in cluster.up(check=False).text


@long
def test_a_cluster_that_was_made_five_years_ago_heals_and_serves(tmp_path):
    past = wrong_clock(tmp_path, "-5y")
    with LocalCluster(tmp_path) as cluster:
        cluster.stack.env |= past
        cluster.up()
        pem = cluster.outputs["clients"]["app"]["cert"].encode()
        issued = x509.load_pem_x509_certificate(pem).not_valid_before_utc.timestamp()
        assert time.time() - issued > 4.99 * 365 * 86400

        with cluster.client() as client:
            client.put("before", b"kept")
        was = cluster.statuses()["main-1"].member_id
        shutil.rmtree(cluster.root / "disks/main-1/etcd")
        cluster.wait(lambda: cluster.statuses()["main-1"].member_id not in (0, was))
        with cluster.client(index=1) as client:
            assert cluster.wait(lambda: client.put("after", b"x") and client.get("before"))
        for name in past:
            del cluster.stack.env[name]
        cluster.command("status", "--wait")
        assert cluster.stack.changes() == {}
