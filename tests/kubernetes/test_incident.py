"""The example of docs/incident.md, against a real kube-apiserver."""

import re
import shlex
from datetime import datetime, timezone

import pytest

from tests.kubernetes.test_life import control_plane
from tests.kubernetes.workload import Workload
from tests.support.local import LocalCluster
from tests.support.waiting import wait_for
from tools.folder import ROOT

MAPS = "/api/v1/namespaces/shop/configmaps"


def contents(plane, **query):
    items = plane.call("GET", MAPS, params=query).json()["items"]
    return {item["metadata"]["uid"]: item["data"] for item in items}


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_a_namespaces_deleted_config_maps_are_found_and_brought_back_with_no_restart(tmp_path):
    page = (ROOT / "docs/incident.md").read_text()
    find, take_back = map(shlex.split, re.findall(r"^\$ pulumi-etcd (.*)", page, re.MULTILINE))
    with LocalCluster(tmp_path, compaction=False, clients=["apiserver"]) as cluster:
        cluster.up()
        pids = cluster.pids()
        with control_plane(cluster, tmp_path) as plane, Workload(plane.start()) as work:
            plane.call("POST", "/api/v1/namespaces", json={"metadata": {"name": "shop"}})
            for name in ("prices", "flags", "routes"):
                made = {"metadata": {"name": name}, "data": {"text": name}}
                plane.call("POST", MAPS, json=made).raise_for_status()
            before = contents(plane)
            work.check()
            began = datetime.now(timezone.utc)
            plane.call("DELETE", MAPS).raise_for_status()
            work.check()
            assert not contents(plane)

            def deletes():
                lines = map(str.split, cluster.command(*find).stdout.splitlines())
                found = [line for line in lines if line[3] == "delete"]
                return len(found) == 3 and found

            (time, revision, client, *_), *_ = wait_for(deletes)
            since = datetime.fromisoformat(time.replace("Z", "+00:00")) - began
            assert client == "apiserver" and abs(since.total_seconds()) < 5
            take_back[take_back.index("--since") + 1] = revision
            cluster.command(*take_back, "--yes")

            assert contents(plane) == before
            # A list at version 0 comes from the API server's own cache.
            wait_for(lambda: contents(plane, resourceVersion="0") == before)
            work.check()
            assert [process.poll() for process in plane.processes] == [None, None]
            assert cluster.pids() == pids
