"""A stack goes back to the latest release, and forward again."""

import json
import sys

import pytest

from tests.support.local import LocalCluster
from tools import release
from tools.etcd import etcd

pytestmark = [pytest.mark.long, pytest.mark.own_versions, pytest.mark.timeout(1800)]


def test_an_earlier_package_takes_the_cluster_back_only_while_it_can_read_the_store(tmp_path):
    release.install(release.LATEST, tmp_path / "released", sys.executable)
    with LocalCluster(tmp_path, size=1, version=etcd(release.LATEST.etcd).name) as cluster:
        cluster.stack.env.pop("PYTHONPATH", None)
        serials = []
        for hours, venv in enumerate((sys.prefix, tmp_path / "released", sys.prefix), start=1):
            cluster.stack.use(venv)
            cluster.up(backups=False, recovery={"max_backup_age": f"{hours}h"})
            stored = json.loads((cluster.root / "store/settings.json").read_text())
            assert stored["recovery"]["max_backup_age"] == hours * 3600
            serials.append(stored.get("serial"))
        assert serials == sorted(set(serials))

        cluster.up(backups=True)
        cluster.stack.use(tmp_path / "released")
        assert "cannot read the backups in the store" in cluster.up(check=False).text
        cluster.stack.use(sys.prefix)
        cluster.up()
        cluster.command("verify")
