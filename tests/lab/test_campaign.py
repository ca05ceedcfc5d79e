"""A short campaign in each lab, and proof that a run would notice a split brain."""

import pytest

from etcd_bootstrap.formats.settings import Boot, Topology
from tests.campaign import checker, runner
from tests.campaign.grounds.aws import Aws
from tests.campaign.grounds.gcp import Gcp
from tests.campaign.scene import Scene
from tests.campaign.schedule import BUSY, LEADER, Fault, Plan, Round
from tools.etcd import MAIN

pytestmark = pytest.mark.long


def test_a_planted_second_cluster_is_caught():
    with Scene(Gcp(Topology.STABLE, [MAIN])) as scene:

        def found():
            return {violation.kind for violation in checker.check(scene.clients.history).violations}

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
