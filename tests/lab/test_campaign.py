"""A short campaign in each lab, and proof that a run would notice a split brain."""

import pytest

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.report import Report
from etcd_bootstrap.formats.settings import Boot, Topology
from tests.campaign import checker, runner
from tests.campaign.grounds.aws import Aws
from tests.campaign.grounds.gcp import Gcp
from tests.campaign.scene import Scene
from tests.campaign.schedule import BUSY, LEADER, Fault, Plan, Round
from tests.support.waiting import wait_for
from tools.etcd import MAIN

pytestmark = pytest.mark.long
_REPORT = f"""
import ssl, urllib.request
context = ssl._create_unverified_context(certfile="{Boot.home}/tls/peer.pem")
print(urllib.request.urlopen("https://127.0.0.1:2382/v1/report", context=context).read().decode())
"""


def test_a_planted_second_cluster_is_caught():
    with Scene(Gcp(Topology.STABLE, [MAIN])) as scene:

        def found():
            return {violation.kind for violation in scene.clients.verdict().violations}

        scene.form()
        rogue, *others = scene.ground.machines
        assert found() == set()
        scene.ground.lab.network.partition([rogue], others)
        rogue.run("systemctl", "stop", "etcd-bootstrap")
        script = rogue.path(f"{Boot.home}/etcd.sh")
        script.write_text(script.read_text().replace("--name=", "--force-new-cluster --name="))
        rogue.run("systemctl", "kill", "--signal=KILL", "etcd")
        rogue.run("systemctl", "restart", "etcd")
        scene.until(lambda: checker.TWO_CLUSTERS in found(), "the checker sees one cluster")


@pytest.mark.parametrize("topology", list(Topology))
def test_an_agent_with_no_quorum_gets_the_members_from_its_own_peer_port(topology):
    with Scene(Gcp(topology, [MAIN])) as scene:
        scene.form()
        alone, *others = scene.ground.machines
        scene.ground.lab.network.partition([alone], others)

        def knows_them():
            report = documents.load(Report, alone.run("python3", "-c", _REPORT).stdout)
            return not report.term and len(report.members) == 3  # With a term, it still served.

        wait_for(knows_them, 30)


@pytest.mark.parametrize("ground", [Gcp, Aws])
def test_an_elastic_cluster_comes_through_faults_in_the_middle_of_a_restore(ground, tmp_path):
    faults = (
        Fault("kill_agent", BUSY),
        Fault("lie", LEADER, after=0.2),
        Fault("api_down", after=0.4),
    )
    plan = Plan(Topology.ELASTIC, (MAIN,), (Round(faults, "lose_majority"),))
    outcome = runner.run(ground, plan, tmp_path)
    assert outcome.violations == []
    assert outcome.figures["restores"] == 1
    assert outcome.during["lose_majority"]
