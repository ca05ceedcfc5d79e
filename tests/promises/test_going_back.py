"""A stack goes back to the first release, and forward again."""

import json
import sys

import pytest

from tests.support.local import LocalCluster
from tools import release
from tools.etcd import etcd


@pytest.mark.long
@pytest.mark.own_versions
@pytest.mark.timeout(1800)
def test_agents_take_the_releases_settings_which_have_no_serial_and_then_ours(tmp_path):
    release.install(release.FIRST, tmp_path / "released", sys.executable)
    with LocalCluster(tmp_path, size=1, version=etcd(release.FIRST.etcd).name) as cluster:
        cluster.stack.env.pop("PYTHONPATH", None)
        serials = []
        for days, venv in enumerate((sys.prefix, tmp_path / "released", sys.prefix), start=1):
            cluster.stack.use(venv)
            cluster.up(backups={"retention": f"{days}d"})
            stored = json.loads((cluster.root / "store/settings.json").read_text())
            assert stored["backups"]["retention"] == days * 86400
            serials.append(stored.get("serial"))
        assert serials[1] is None and serials[2] > serials[0]
