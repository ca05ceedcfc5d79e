"""The commands of docs/kubernetes.md, as they stand."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.kubernetes.control_plane import programs
from tests.support.engine import Stack
from tests.support.local import power_off
from tests.support.ports import free_ports
from tools.etcd import link_for_tests
from tools.folder import ROOT

WHERE_THE_KEYS_WENT = """
kube create -f - <<END
{"apiVersion": "v1", "kind": "Event", "metadata": {"name": "seen"}, "involvedObject": {}}
END
for cluster in main events; do
  eval "$(pulumi-etcd env --cluster $cluster)"
  etcdctl get --prefix --keys-only /registry/ > $cluster.keys
done
"""


@pytest.mark.long
def test_the_page_leads_from_pulumi_up_to_kubectl_get_with_the_events_apart(tmp_path):
    link_for_tests()
    stack = Stack(tmp_path, "", path=[programs(), Path(sys.executable).parent])
    stack.env["KUBECONFIG"] = str(tmp_path / "no-config")
    stack.env["KUBECACHEDIR"] = str(tmp_path / "cache")
    (tmp_path / "__main__.py").write_text((ROOT / "examples/kubernetes/__main__.py").read_text())
    ports = {f"test:{name}_port": str(free_ports(15)[0]) for name in ("main", "events")}
    (tmp_path / "Pulumi.kubernetes.yaml").write_text(json.dumps({"config": ports}))
    page = (ROOT / "docs/kubernetes.md").read_text().replace("6443", str(free_ports(1)[0]))
    *steps, stop = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    try:
        ran = stack.execute("sh", "-ec", "".join([*steps, WHERE_THE_KEYS_WENT, stop]))
    finally:
        power_off(tmp_path)
    assert re.search(r"^greeting +1 ", ran.stdout, re.MULTILINE)
    main, events = ((tmp_path / f"{name}.keys").read_text().split() for name in ("main", "events"))
    assert "/registry/configmaps/default/greeting" in main
    assert "/registry/events/default/seen" in set(events) - set(main)
    assert all(key.startswith("/registry/events/") for key in events)
