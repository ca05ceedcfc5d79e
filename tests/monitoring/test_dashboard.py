"""A real Prometheus scrapes a real cluster, and runs each of the dashboard's queries."""

import json
import re
import subprocess
import urllib.parse
import urllib.request

import pytest

from etcd_bootstrap.formats.settings import BackupPolicy, Timeouts
from tests.monitoring.test_alerts import ALERTS
from tests.support.accidents import put
from tests.support.cluster import Cluster
from tests.support.ports import free_ports
from tests.support.waiting import wait_for
from tools.debian import debian
from tools.folder import ROOT

DASHBOARD = json.loads((ROOT / "monitoring/dashboard.json").read_text())
QUERIES = [one["expr"] for panel in DASHBOARD["panels"] for one in panel.get("targets", ())]


@pytest.mark.parametrize("alert", ALERTS, ids=lambda alert: alert["alert"])
def test_each_alert_links_to_a_section_of_the_manual(alert):
    page, _, anchor = alert["annotations"]["runbook_url"].partition("#")
    headings = re.findall("^#+ (.*)", (ROOT / page).read_text(), re.M)
    assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]


@pytest.mark.long
def test_every_query_gives_numbers(tmp_path):
    (port,) = free_ports(1)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def answer(query):
        query = query.replace("$job", "etcd-main").replace("$__rate_interval", "5m")
        url = f"http://127.0.0.1:{port}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        try:
            found = json.load(direct.open(url, timeout=30))["data"]["result"]
        except OSError:
            return []
        return [float(one["value"][1]) for one in found if one["value"][1] != "NaN"]

    settings = {"backups": BackupPolicy(continuous=True), "timeouts": Timeouts(drill=2)}
    with Cluster(tmp_path, **settings).form() as cluster:
        ports = [
            p for n in cluster.nodes for p in (n.machine.ports.metrics, n.machine.ports.health)
        ]
        job = {
            "job_name": "etcd-main",
            "static_configs": [{"targets": [f"127.0.0.1:{p}" for p in ports]}],
        }
        config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
        (tmp_path / "prometheus.yml").write_text(json.dumps(config))
        command = [
            debian("prometheus/trixie") / "usr/bin/prometheus",
            f"--config.file={tmp_path}/prometheus.yml",
            f"--storage.tsdb.path={tmp_path}/series",
            f"--web.listen-address=127.0.0.1:{port}",
        ]
        with subprocess.Popen(command) as prometheus:
            try:

                def empty():
                    put(cluster, "load")
                    return [query for query in QUERIES if not answer(query)]

                wait_for(lambda: not empty(), 240, empty)
                assert (answer(QUERIES[0]), answer(QUERIES[1])) == ([3], [1])
                assert len(answer("pulumi_etcd_info")) == 3
            finally:
                prometheus.kill()
