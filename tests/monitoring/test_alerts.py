"""promtool runs the rules on what the agent really renders, minute by minute."""

import dataclasses
import re
import shutil
import subprocess
import urllib.request
from pathlib import Path

import pytest
import yaml

from etcd_bootstrap.agent.serve import metrics
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.proof import Proof
from etcd_bootstrap.formats.settings import BackupPolicy
from etcd_bootstrap.formats.status import Lag, Restored, Status
from tests.support.etcd import VERSIONS, running
from tools.debian import debian

RULES = Path(__file__).parents[2] / "monitoring" / "alerts.yml"
ALERTS = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
MINUTES, DAY = 70, 86400
FSYNC = 'etcd_disk_wal_fsync_duration_seconds_bucket{{le="{}"}}'.format
ETCD = {
    "up": "1x70",
    "etcd_server_has_leader": "1x70",
    # A roll moves the leader once or twice.
    "etcd_server_leader_changes_seen_total": "1x55 2 3x15",
    "etcd_mvcc_db_total_size_in_bytes": "70x70",
    "etcd_server_quota_backend_bytes": "100x70",
    **dict.fromkeys(map(FSYNC, ("0.016", "1.024", "+Inf")), "0+100x70"),
}


def backup(time):
    return Backup(1, 1, time, "3.5.30", "scheduled")


def status(now, **changes):
    well = Status(
        "main-0",
        now,
        "serving",
        "all is well",
        since=1,
        serving=True,
        last_backup=backup(now - now % 900),
        certificates_expire=365 * DAY,
    )
    return dataclasses.replace(well, **changes)


def world(etcd=None, policy=BackupPolicy(), **changes):  # noqa: B008
    series = {}
    for now in range(0, MINUTES * 60 + 1, 60):
        text = metrics.render(status(now, **changes), now, policy).decode()
        for name, value in re.findall(r"^(\w\S+) (\S+)$", text, re.MULTILINE):
            series[name] = f"{series.get(name, '')} {value}".strip()
    labels = 'job="etcd",instance="a"'
    return [
        {
            "series": name.replace("{", f"{{{labels},") if "{" in name else f"{name}{{{labels}}}",
            "values": values,
        }
        for name, values in {**series, **ETCD, **(etcd or {})}.items()
    ]


SHIPPED = BackupPolicy(continuous=True)
RESTORED = world(restored=Restored(3600, "backups/x.db", 3600 - 754))
CASES = {
    "all is well": (world(), ""),
    "backups are off": (world(policy=BackupPolicy(0), last_backup=backup(-DAY)), ""),
    "there is no store": (world(policy=None, last_backup=None), ""),
    "an election": (world({"etcd_server_has_leader": "1x69 0"}), ""),
    "a restore long ago": (world(restored=Restored(-DAY, "nothing", -DAY)), ""),
    "a restore": (RESTORED, "Restored"),
    "a restore that lost no time": (world(restored=Restored(60, "member a", 60)), "Restored"),
    "all are down": (world({"up": "0x70"}), "TargetDown NoMemberServes"),
    "none serves": (world(serving=False), "MemberNotServing NoMemberServes"),
    "no leader": (world({"etcd_server_has_leader": "0x70"}), "NoLeader"),
    "churn": (world({"etcd_server_leader_changes_seen_total": "0+1x70"}), "LeaderChurn"),
    "a slow disk": (world({FSYNC("0.016"): "0+90x70"}), "SlowFsync"),
    "nearly full": (world({"etcd_mvcc_db_total_size_in_bytes": "85x70"}), "QuotaNearlyFull"),
    "full": (world(alarms=("NOSPACE",)), "QuotaFull"),
    "nobody compacts": (world(uncompacted=True), "HistoryUncompacted"),
    "corrupt": (world(alarms=("CORRUPT",)), "Corrupt"),
    "members disagree": (world(disagreeing=("main-1",)), "MembersDisagree"),
    "an old backup": (world(last_backup=backup(0)), "BackupOverdue"),
    "never a backup": (world(last_backup=None), "BackupOverdue"),
    "backups fail": (world(backup_error="denied"), "BackupFailing"),
    "a damaged backup": (world(damaged_backups=("x",)), "BackupDamaged"),
    "the log is shipped": (world(policy=SHIPPED, log=Lag(0.4), proof=Proof("", 1)), ""),
    "the log lags": (world(policy=SHIPPED, log=Lag(99, "denied")), "LogBehind"),
    "nobody ships the log": (world(policy=SHIPPED), "LogBehind"),
    "the copy lags": (world(policy=BackupPolicy(copy_to="a"), copy=Lag(9, "denied")), "CopyBehind"),
    "a drill failed": (world(proof=Proof("", 1, 2)), "RestoreDrillFailed"),
    "never a drill": (world(proof=Proof("")), "RestoreUnproved"),
    "a month left": (world(certificates_expire=29 * DAY), "CertificateExpiring"),
    "expired": (world(certificates_expire=1), "CertificateExpiring CertificateExpiringNow"),
    "waiting": (world(state="waiting"), "AgentWaiting"),
    "stuck": (world(failure="etcd will not start"), "AgentNeedsOperator"),
    "stalled": (world(time=0), "AgentStalled"),
    "paused": (world(paused=True), "AgentsPaused"),
}


def promtool(*arguments, stdin=b""):
    program = shutil.which("promtool") or debian("promtool/trixie") / "usr/bin/promtool"
    result = subprocess.run([program, *arguments], input=stdin, capture_output=True)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()


def run_tests(folder, tests):
    (folder / "tests.yml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": tests}))
    promtool("test", "rules", folder / "tests.yml")


def test_each_trouble_fires_its_alerts_and_no_others(tmp_path):
    tests = []
    for name, (series, alerts) in CASES.items():
        samples = [{"labels": f'{{alertname="Etcd{a}"}}', "value": 1} for a in alerts.split()]
        firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
        check = {"expr": firing, "eval_time": f"{MINUTES}m", "exp_samples": samples}
        tests.append({"name": name, "input_series": series, "promql_expr_test": [check]})
    run_tests(tmp_path, tests)
    fired = {f"Etcd{alert}" for _, alerts in CASES.values() for alert in alerts.split()}
    assert fired == {rule["alert"] for rule in ALERTS}


def test_a_restores_alert_names_the_time_lost(tmp_path):
    summary = (
        "etcd was restored, and lost the writes of 12m 34s. Restart clients that keep a cache."
    )
    alert = {
        "exp_labels": {"job": "etcd", "severity": "critical"},
        "exp_annotations": {
            "summary": summary,
            "runbook_url": "docs/operations.md#history-and-logs",
        },
    }
    check = {"alertname": "EtcdRestored", "eval_time": "61m", "exp_alerts": [alert]}
    run_tests(tmp_path, [{"input_series": RESTORED, "alert_rule_test": [check]}])


def test_the_agents_metrics_are_well_formed_whatever_the_names():
    odd = status(60, name='a"b\\c\n', restored=Restored(1, "nothing", 0))
    promtool("check", "metrics", stdin=metrics.render(odd, 60, BackupPolicy()))


@pytest.mark.parametrize("version", VERSIONS)
def test_etcd_serves_every_metric_that_the_rules_read(tmp_path, version):
    wanted = {name for rule in ALERTS for name in re.findall(r"\betcd_\w+", rule["expr"])}
    with running(tmp_path, version) as (etcd,):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{etcd.machine.ports.metrics}/metrics") as reply:
            served = set(re.findall(r"^\w+", reply.read().decode(), re.MULTILINE))
    assert wanted and wanted <= served


def test_the_docs_list_every_alert():
    page = (RULES.parents[1] / "docs" / "operations.md").read_text()
    assert set(re.findall(r"`(Etcd\w+)`", page)) == {rule["alert"] for rule in ALERTS}
