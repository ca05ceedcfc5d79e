"""The real engine and the TLS provider's own code."""

import json
import ssl

import pytest
from cryptography import x509

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import Keys
from pulumi_etcd.certificates import signing
from tests.support.bridge.install import plugins
from tests.support.engine import Stack
from tests.support.pki import Authority

PROGRAM = """
from pulumi_etcd.certificates.component import Certificates

made = Certificates("main", {"members": {"m": ["m.example.com"]}, "clients": ["app"], **args})
for name in ("ca_cert", "clients", "keys", "digest"):
    pulumi.export(name, getattr(made, name))
"""


@pytest.fixture
def stack(tmp_path):
    return Stack(tmp_path, PROGRAM, path=[plugins(tmp_path / "plugins", "tls")])


def up(stack, **args):
    stack.up(args)
    return stack.outputs()


def keys(outputs):
    return documents.load(Keys, outputs["keys"]["m"])


def connects(folder, client, server):
    """Whether `app` with one set of outputs and a member with another accept each other."""
    member, sides = keys(server), []
    for protocol, trusted, pair in (
        (ssl.PROTOCOL_TLS_CLIENT, client["ca_cert"], client["clients"]["app"]),
        (ssl.PROTOCOL_TLS_SERVER, member.client_ca, vars(member.server)),
    ):
        context, serves = ssl.SSLContext(protocol), protocol == ssl.PROTOCOL_TLS_SERVER
        context.verify_mode = ssl.CERT_REQUIRED
        # Go, and so etcd, takes an intermediate as an anchor. OpenSSL clients do not.
        context.verify_flags = ssl.VERIFY_X509_STRICT | serves * ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_verify_locations(cadata=trusted)
        (folder / "pair.pem").write_text(pair["cert"] + pair["key"])
        context.load_cert_chain(folder / "pair.pem")
        sides.append(context)
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = [
        sides[0].wrap_bio(back, there, server_hostname="m.example.com"),
        sides[1].wrap_bio(there, back, server_side=True),
    ]
    for end in ends * 3:
        try:
            end.do_handshake()
        except ssl.SSLWantReadError:
            continue
        except ssl.SSLError:
            return False
    return bool(ends[1].getpeercert())


def test_leaves_are_renewed_when_their_date_nears_and_the_ca_stays(stack, tmp_path):
    first = up(stack, tls={"validity": "365d"})
    assert connects(tmp_path, first, first)
    assert "PRIVATE KEY" not in json.dumps(stack.resources())
    assert stack.changes() == {}

    # With this much notice the same certificates are already near their end.
    near = {"tls": {"validity": "365d", "renew_before": f"{365 * 86400 - 1}s"}}
    second = up(stack, **near)
    assert second["ca_cert"] == first["ca_cert"] and second["digest"] != first["digest"]
    for leaf in (lambda o: o["clients"]["app"]["cert"], lambda o: keys(o).peer.cert):
        old, new = (x509.load_pem_x509_certificate(leaf(o).encode()) for o in (first, second))
        assert new.not_valid_after_utc > old.not_valid_after_utc
    assert connects(tmp_path, first, second) and connects(tmp_path, second, first)


@pytest.mark.long
def test_a_leaf_lasts_as_long_as_its_ca_and_has_a_new_key_only_with_a_new_version(stack):
    def app(outputs):
        return x509.load_pem_x509_certificate(outputs["clients"]["app"]["cert"].encode())

    first = up(stack)
    ca = x509.load_pem_x509_certificate(first["ca_cert"].encode())
    assert app(first).not_valid_after_utc >= ca.not_valid_after_utc
    nameless = up(stack, password_clients=["app"])
    assert "CN=" not in app(nameless).subject.rfc4514_string()
    assert app(nameless).public_key() == app(first).public_key()
    raised = up(stack, tls={"key_versions": {"client-app": 2}})
    assert app(raised).public_key() != app(first).public_key() and keys(raised) == keys(first)


@pytest.mark.long
def test_the_ca_is_rotated_to_a_users_intermediate_and_never_lost_unasked(stack, tmp_path):
    root = Authority("root")
    team = Authority("team", root)
    theirs = {"name": "team", "cert": team.cert + root.cert, "key": team.key}
    steps = [up(stack)]
    skipped = stack.up({"tls": {"ca": [theirs]}}, check=False)
    assert skipped.code and "rotated in three steps" in skipped.text
    assert "protect" in stack.run("destroy", "--yes", check=False).text
    assert up(stack) == steps[0]

    for cas in (["default", theirs], [theirs, "default"], [theirs]):
        steps.append(up(stack, tls={"ca": cas}))
        assert connects(tmp_path, *steps[-2:]) and connects(tmp_path, *reversed(steps[-2:]))
    assert not connects(tmp_path, steps[0], steps[-1])
    assert "PRIVATE KEY" not in json.dumps(stack.resources())

    up(stack, tls={"ca": [theirs]}, deletion_protection=False)
    stack.destroy()
    assert stack.resources() == []


@pytest.mark.long
def test_issued_certificates_are_passed_on_with_no_cas_key(stack, tmp_path):
    clients, peers = Authority("clients"), Authority("peers")
    issued = {
        "server": clients.issue("any", ["m.example.com", "localhost", "127.0.0.1"]),
        "peer": peers.issue("any", ["m.example.com"]),
        "admin": clients.issue("root"),
        "client-app": clients.issue("app"),
    }
    tls = {
        "ca": {"name": "clients", "cert": clients.cert},
        "peer_ca": {"name": "peers", "cert": peers.cert},
        "issued": {name: vars(pair) for name, pair in issued.items()},
    }
    outputs = up(stack, tls=tls)
    assert connects(tmp_path, outputs, outputs)
    assert (keys(outputs).peer, keys(outputs).peer_ca) == (issued["peer"], peers.cert)
    assert "PRIVATE KEY" not in json.dumps(stack.resources())


@pytest.mark.long
def test_replacing_the_cas_key_is_refused_even_when_it_is_not_protected(stack):
    first, target = up(stack, deletion_protection=False), "**:PrivateKey::main-ca-default"
    refused = stack.preview(None, "--replace", target, check=False)
    assert refused.code and "[default, next], then [next, default], then [next]" in refused.text
    stack.preview(None, "--replace", "**:SelfSignedCert::main-ca-default")

    # With no preview the key goes, but nothing is issued under the new one until the user says so.
    assert stack.up(None, "--replace", target, check=False).code
    assert stack.outputs().get("digest", first["digest"]) == first["digest"]
    stack.up(None, "--replace", "**:Authority::main-ca-default")
    assert stack.outputs()["ca_cert"] != first["ca_cert"]


@pytest.mark.long
def test_a_ca_that_has_expired_is_reissued_with_its_key_and_then_left_alone(stack, tmp_path):
    first = up(stack)
    state = json.loads(stack.run("stack", "export", "--show-secrets").stdout)
    ca = {
        r["type"].rpartition(":")[2]: r
        for r in state["deployment"]["resources"]
        if "-ca-" in r["urn"]
    }
    key = json.loads(ca["PrivateKey"]["outputs"]["privateKeyPem"]["plaintext"])
    expired = signing.authority("main etcd CA default", -0.01, key).cert
    ca["Authority"]["inputs"]["cert"] = ca["Authority"]["outputs"]["cert"] = expired
    (tmp_path / "aged.json").write_text(json.dumps(state))
    stack.run("stack", "import", "--file", str(tmp_path / "aged.json"))

    second = up(stack)
    assert second["ca_cert"] not in (expired, first["ca_cert"])
    assert connects(tmp_path, second, second)
    assert "PRIVATE KEY" not in json.dumps(stack.resources())
    assert stack.changes() == {}
