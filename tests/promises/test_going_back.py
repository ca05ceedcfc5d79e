"""A stack goes back to the latest release, and forward again."""

import json
import sys

import pytest

from tests.support.local import LocalCluster
from tools import release
from tools.etcd import etcd


@pytest.mark.long
@pytest.mark.own_versions
@pytest.mark.timeout(1800)
def test_an_earlier_package_that_reads_what_is_stored_takes_the_cluster_back(tmp_path):
    release.install(release.LATEST, tmp_path / "released", sys.executable)
    with LocalCluster(tmp_path, size=1, version=etcd(release.LATEST.etcd).name) as cluster:
        cluster.stack.env.pop("PYTHONPATH", None)
        serials = []
        for days, venv in enumerate((sys.prefix, tmp_path / "released", sys.prefix), start=1):
            cluster.stack.use(venv)
            cluster.up(backups={"retention": f"{days}d"})
            stored = json.loads((cluster.root / "store/settings.json").read_text())
            assert stored["backups"]["retention"] == days * 86400
            serials.append(stored.get("serial"))
        assert serials == sorted(set(serials))
