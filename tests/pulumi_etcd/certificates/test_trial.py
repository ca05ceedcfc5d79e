"""Certificates that look right and fail a handshake, made by openssl as a user would make them."""

import re
import subprocess

import pytest

from pulumi_etcd.arguments.reader import ArgumentError, Reader
from pulumi_etcd.arguments.tls import Tls
from pulumi_etcd.certificates import signing, trial
from pulumi_etcd.certificates.plan import Plan
from tests.support.declarations import declare
from tests.support.pki import Authority

P256 = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")


def authority(folder, *options):
    command = ["openssl", "req", "-x509", "-nodes", "-subj", "/CN=corp", "-days", "900"]
    command += ["-keyout", "key.pem", "-out", "cert.pem", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return {"name": "corp", **{p: (folder / f"{p}.pem").read_text() for p in ("cert", "key")}}


def refusal(**tls):
    plan = Plan("main", Tls(Reader("X", {"tls": tls}, None)), {"m": ["m.corp.example"]}, ["app"])
    try:
        declare(lambda: trial.try_ahead(plan), None)
    except ArgumentError as error:
        return str(error)
    return ""


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("-newkey", "rsa:1024"), "an RSA key of only 1024 bits"),
        (("-newkey", "ed448"), "Ed448"),
        (("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:secp256k1"), "the curve secp256k1"),
        ((*P256, "-addext", "nameConstraints=permitted;DNS:corp.example"), "permitted subtree"),
        ((*P256, "-addext", "extendedKeyUsage=serverAuth"), r"as a client \(un.* purpose"),
        ((*P256, "-addext", "keyUsage=digitalSignature"), "fails a handshake"),
    ],
    ids=lambda value: value[-1][:24] if isinstance(value, tuple) else "",
)
def test_a_ca_whose_leaves_would_not_work_is_refused_at_preview(tmp_path, options, cause):
    assert re.search(cause, refusal(ca=[authority(tmp_path, *options)]))


@pytest.mark.parametrize("options", [("-newkey", "rsa:2048"), ("-newkey", "ed25519"), P256])
def test_the_usual_kinds_of_ca_pass(tmp_path, options):
    assert refusal(ca=[authority(tmp_path, *options)]) == ""


def test_an_expired_ca_is_refused():
    assert "has expired" in refusal(ca=[{"name": "old", **vars(signing.authority("old", -0.01))}])


def test_an_issued_certificate_under_an_expired_intermediate_is_refused():
    root = Authority("root")
    expired = Authority("team", root, days=-1)
    pair = expired.issue("app")
    issued = {"client-app": {"cert": pair.cert + expired.cert, "key": pair.key}}
    said = refusal(ca=[{"name": "root", "cert": root.cert, "key": root.key}], issued=issued)
    assert re.search(r"tls\.issued: .* client-app .* has expired", said)
