"""The workflows' own commands, on a running `local` cluster."""

import subprocess
import sys

import pytest

from tests.support.local import LocalCluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with LocalCluster(tmp_path_factory.mktemp("review"), size=1) as cluster:
        cluster.up()
        yield cluster


def run(cluster, command, stack="test", **changes):
    cluster.stack.declare({**cluster.args, **changes})
    done = subprocess.run(
        [sys.executable, "-m", "pulumi_etcd.review", command, "--stack", stack],
        cwd=cluster.stack.folder,
        env=cluster.stack.env,
        capture_output=True,
        text=True,
    )
    print(done.stdout, done.stderr)
    assert "-----BEGIN" not in done.stdout or command == "renew"
    return done.returncode, done.stdout


@pytest.mark.parametrize(
    ("changes", "code", "verdict"),
    [
        ({"clients": ["app", "ops"], "backups": {"interval": "1h"}}, 0, "`main`: **nothing**"),
        ({"etcd_settings": {"snapshot-count": 5000}}, 0, "`main`: **a rolling restart**"),
        pytest.param({"size": 3}, 0, "from 1 to 3 members", marks=pytest.mark.long),
        pytest.param({"tls": {"ca": ["default", "b"]}}, 0, "CAs change", marks=pytest.mark.long),
        pytest.param({"tls": {"ca": ["b"]}}, 1, "The change is refused", marks=pytest.mark.long),
    ],
)
def test_a_change_gets_its_verdict(cluster, changes, code, verdict):
    result = run(cluster, "preview", **changes)
    assert result[0] == code and verdict in result[1]


def test_renaming_the_cluster_is_a_loss_of_data_and_fails_the_check(cluster):
    program = cluster.stack.folder / "__main__.py"
    text = program.read_text()
    program.write_text(text.replace('"main"', '"renamed"'))
    try:
        code, comment = run(cluster, "preview", base_port=cluster.args["base_port"] + 10)
    finally:
        program.write_text(text)
    assert code == 1 and "`main`: **the loss of data**" in comment


def test_missing_state_fails_the_check(cluster):
    code, comment = run(cluster, "preview", "elsewhere")
    assert code == 1 and "has no state" in comment


@pytest.mark.long
def test_empty_state_fails_the_check(cluster):
    cluster.stack.run("stack", "init", "empty", "--no-select")
    code, comment = run(cluster, "preview", "empty")
    assert code == 1 and "has no state" in comment


@pytest.mark.long
def test_renewal_goes_ahead_only_when_nothing_else_would_change(cluster):
    cluster.up(tls={"validity": "365d"})
    due = {"tls": {"validity": "365d", "renew_before": f"{365 * 86400 - 1}s"}}
    before = cluster.stack.outputs()["clients"]
    code, text = run(cluster, "renew", **due, backups={"interval": "1h"})
    assert code == 1 and "Not renewing" in text
    assert cluster.stack.outputs()["clients"] == before

    assert run(cluster, "renew", **due)[0] == 0
    assert cluster.stack.outputs()["clients"] != before
    with cluster.client() as client:
        assert client.has_quorum()
