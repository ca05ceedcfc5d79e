"""`pytest --quick`, on a file that has a test of each kind."""

import re
import subprocess
import sys

import pytest

from tests.support.ports import free_ports
from tools.etcd import etcd
from tools.folder import ROOT

TESTS = """
import subprocess

import pytest

from tests.lab.lab import Lab
from tests.support.engine import Stack
from tests.support.etcd import running


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with running(tmp_path_factory.mktemp("etcd")) as members:
        yield members

def test_etcd(shared): assert False
def test_etcd_again(shared): assert False
def test_engine(tmp_path): assert not Stack(tmp_path, "")
def test_lab(): assert not Lab().__enter__()
def test_hidden(): subprocess.run({hidden!r})
def test_pure(): assert subprocess.check_output(["echo", "a"]) == b"a\\n"
"""


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quick")
    client, peer = (f"http://127.0.0.1:{port}" for port in free_ports(2))
    hidden = ["timeout", "3", str(etcd() / "etcd"), f"--data-dir={folder / 'data'}"]
    hidden += [f"--listen-client-urls={client}", f"--advertise-client-urls={client}"]
    hidden += [f"--listen-peer-urls={peer}"]
    (folder / "test_kinds.py").write_text(TESTS.format(hidden=hidden))
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "--quick", "-v", folder]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout


def outcomes(printed, name):
    return re.findall(rf"::test_{name} (LEFT OUT|PASSED|FAILED|ERROR)", printed)


@pytest.mark.parametrize("name", ["etcd", "etcd_again", "engine", "lab"])
def test_a_test_that_needs_a_cluster_is_left_out_with_no_mark(printed, name):
    assert outcomes(printed, name) == ["LEFT OUT"], printed


def test_any_other_test_runs(printed):
    assert outcomes(printed, "pure") == ["PASSED"], printed


def test_etcd_that_a_child_process_starts_is_noticed(printed):
    assert "ERROR" in outcomes(printed, "hidden"), printed
    assert "a child process started etcd under --quick" in printed
