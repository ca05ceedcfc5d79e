"""Who may reach a local cluster, and how that changes under `pulumi up`."""

import http.client
import json
import os
import signal
import ssl
import urllib.request

import psutil
import pytest
from cryptography import x509

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd.client import Rejected
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import Keys
from tests.support.local import LocalCluster
from tests.support.pki import client_context


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    # Renewal is due three hours before the end.
    tls = {"validity": "4h", "renew_before": "3h"}
    with LocalCluster(tmp_path_factory.mktemp("a b#c"), tls=tls) as cluster:
        cluster.up()
        yield cluster


def get(port, path, context):
    connection = http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=30)
    try:
        connection.request("GET", path)
        served = x509.load_der_x509_certificate(connection.sock.getpeercert(True))
        return connection.getresponse().status, served
    finally:
        connection.close()


def served(cluster):
    ports = [cluster.args["base_port"] + 5 * index for index in range(3)]
    return [get(port, "/version", cluster.context())[1] for port in ports]


def test_a_client_without_a_certificate_is_refused(cluster):
    port = cluster.args["base_port"]
    assert get(port, "/version", cluster.context())[0] == 200
    with pytest.raises((ssl.SSLError, ConnectionError)):
        get(port, "/version", ssl.create_default_context(cadata=cluster.outputs["ca_cert"]))


def test_a_clients_certificate_cannot_act_as_a_peer(cluster):
    keys = documents.load(Keys, (cluster.root / "agents/main-1/keys.json").read_bytes())
    port = cluster.args["base_port"] + 1
    assert get(port, "/members", client_context(keys.peer_ca, **vars(keys.peer)))[0] == 200
    with pytest.raises((ssl.SSLError, ConnectionError)):
        get(port, "/members", cluster.context())


def test_no_key_is_in_the_plain_state_and_the_cas_key_is_in_no_file(cluster):
    assert "PRIVATE KEY" not in json.dumps(cluster.stack.resources())
    state = json.loads(cluster.stack.run("stack", "export", "--show-secrets").stdout)
    issuer = next(r for r in state["deployment"]["resources"] if r["urn"].endswith("main-issuer"))
    key = json.loads(issuer["outputs"]["made"]["plaintext"])["cas"]["default"]["key"]
    line = key.splitlines()[2].encode()
    assert not [
        p for p in cluster.root.glob("agents/**/*") if p.is_file() and line in p.read_bytes()
    ]
    assert cluster.root.stat().st_mode & 0o077 == 0


def test_the_children_keep_their_urns(cluster):
    prefix = "urn:pulumi:test::test::pulumi-etcd:local:EtcdCluster$pulumi-python:dynamic/"
    urns = {r["urn"] for r in cluster.stack.resources()}
    assert {urn.removeprefix(prefix) for urn in urns if urn.startswith(prefix)} == {
        "etcd:Guard::main-guard",
        "etcd:Renewal::main",
        "etcd:LocalIssuer::main-issuer",
        "etcd:RandomSecret::main-root-secret",
        "etcd:Revocations::main-revocations",
        "etcd:Serial::main-serial",
        "etcd:LocalMembers::main-members",
        "etcd:Change::main-change",
        "etcd:Gate::main-gate",
        "etcd:LocalRetirement::main-retirement",
    }


def test_every_metrics_target_answers(cluster):
    assert len(cluster.outputs["metrics_targets"]) == 6
    for target in cluster.outputs["metrics_targets"]:
        with urllib.request.urlopen(f"http://{target}/metrics", timeout=30) as response:
            assert b"etcd_" in response.read()


def test_a_killed_agent_is_started_again_and_its_etcd_never_stops(cluster):
    before = cluster.pids()
    keeper = psutil.Process(int((cluster.root / "agents/main-0/keeper.pid").read_text()))
    (agent,) = keeper.children()
    assert "PULUMI_CONFIG_PASSPHRASE" not in agent.environ()
    os.kill(agent.pid, signal.SIGKILL)
    agent.wait(60)
    (cluster.root / "store/status/main-0.json").unlink()
    cluster.wait(lambda: any(n == "main-0" and s.serving for n, s in cluster.statuses().items()))
    assert cluster.pids() == before


def test_up_renews_certificates_when_their_date_nears_with_no_restart(cluster, tmp_path):
    before, old, app = cluster.pids(), served(cluster), cluster.outputs["clients"]["app"]
    assert cluster.stack.changes() == {}
    state = json.loads(cluster.stack.run("stack", "export").stdout)
    (renewal,) = (r for r in state["deployment"]["resources"] if r["type"].endswith(":Renewal"))
    renewal["outputs"]["since"] -= 3601
    (tmp_path / "older.json").write_text(json.dumps(state))
    cluster.stack.run("stack", "import", "--file", str(tmp_path / "older.json"))
    with cluster.writer() as writer:
        cluster.up()
        writer.wait()
        writer.assert_nothing_lost()
    for was, now in zip(old, served(cluster), strict=True):
        assert now.not_valid_after_utc > was.not_valid_after_utc
    assert cluster.outputs["clients"]["app"] != app
    assert cluster.pids() == before


@pytest.mark.long
def test_a_ca_is_rotated_in_three_steps_with_no_outage(tmp_path):
    with LocalCluster(tmp_path) as cluster:
        cluster.up()
        original = cluster.context()
        assert "three steps" in cluster.refusal(tls={"ca": ["next"]})
        with cluster.writer() as writer:
            for ca in (["default", "next"], ["next", "default"], ["next"]):
                earlier = cluster.context()
                cluster.up(tls={"ca": ca})
                assert get(cluster.args["base_port"], "/version", earlier)[0] == 200
                writer.context = cluster.context()
                writer.wait()
            writer.assert_nothing_lost()
        print(f"longest pause: {writer.longest_pause:.2f} s")
        assert all("next" in cert.issuer.rfc4514_string() for cert in served(cluster))
        original.load_verify_locations(cadata=cluster.outputs["ca_cert"])
        with pytest.raises((ssl.SSLError, ConnectionError)):
            get(cluster.args["base_port"], "/version", original)


@pytest.mark.long
def test_auth_holds_clients_to_their_prefixes_and_removing_one_ends_its_access(tmp_path):
    auth = {"app": {"write": ["/app/"]}, "viewer": {"read": [""]}}
    with LocalCluster(tmp_path, clients=["app", "viewer"], auth=auth) as cluster:
        cluster.up()
        with cluster.client("app") as app, cluster.client("viewer") as viewer:
            app.put("/app/key", b"value")
            assert viewer.get("/app/key").value == b"value"
            for client, key in ((app, "/other"), (viewer, "/app/key")):
                with pytest.raises(Rejected, match="permission denied"):
                    client.put(key, b"no")
            cluster.up(clients=["app"], auth={"app": auth["app"]}, size=5)
            with pytest.raises(EtcdError, match="does not answer"):
                viewer.get("/app/key")
            cluster.up(auth=None)
            app.put("/other", b"yes")
