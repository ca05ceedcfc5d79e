"""Every name of the release is still there. `scenario.py` holds those of a running agent."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tools import release
from tools.folder import ROOT, Unavailable

SOME_OF_EACH_KIND = {
    "aws.DnsRecordsArgs",
    "gcp.EtcdCluster(opts) comes at 2",
    "local.EtcdCluster(args).auth.*.read[]: str",
    "local.EtcdCluster(args).tls.ca[].cert: Output",
    "vsphere.EtcdCluster(args).topology = 'elastic'",
    "static.EtcdCluster.machines.*.user_data",
    "aws.EtcdCluster.endpoints: Output",
    "pulumi-etcd restore --no-wait",
    "pulumi-etcd replace <member>",
    "pulumi-etcd env --format=kube-apiserver",
    "etcd-bootstrap aws -r",
    "etcd-bootstrap order restore --gone",
    "pulumi_etcd.review preview --policy-pack",
}


def names(python):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    script = Path(__file__).with_name("names.py")
    run = subprocess.run([python, script], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return set(json.loads(run.stdout))


def test_every_class_argument_output_command_and_flag_is_kept(tmp_path):
    extras = ("aws", "gcp", "vsphere", "static")
    release.install(release.LATEST, tmp_path / "venv", sys.executable, *extras)
    released = names(tmp_path / "venv/bin/python")
    assert SOME_OF_EACH_KIND - released == set()
    assert sorted(released - names(sys.executable)) == []


def test_a_clone_without_the_release_is_told_how_to_get_it(tmp_path, monkeypatch):
    subprocess.run(["git", "clone", "--quiet", "--depth=1", ROOT.as_uri(), tmp_path], check=True)
    monkeypatch.setattr(release, "ROOT", tmp_path)
    monkeypatch.setattr(release, "TOOLS", tmp_path)
    with pytest.raises(Unavailable, match=r"c9bddf5, cannot be read .* `git fetch --unshallow`"):
        release.source(release.LATEST)
