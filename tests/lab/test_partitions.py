"""Real partitions: nobody is removed, nothing is restored, and the cluster heals."""

import pytest

from etcd_bootstrap.formats.settings import Topology
from tests.campaign.grounds.gcp import Gcp
from tests.campaign.scene import Scene
from tools.etcd import MAIN


@pytest.mark.long
def test_one_member_is_cut_off_and_then_all_from_each_other():
    with Scene(Gcp(Topology.ELASTIC, [MAIN])) as scene:
        scene.form()
        before, (first, second, third) = scene.ground.record(), scene.ground.machines

        def without_quorum():
            statuses = scene.ground.statuses()
            return {s.name for s in statuses if not s.serving and "does not answer" in s.sentence}

        scene.ground.lab.network.partition([first], [second, third])
        scene.until(lambda: without_quorum() == {first.name}, "one member is not cut off")
        scene.ground.lab.network.partition([second], [third])
        scene.until(lambda: len(without_quorum()) == 3, "not all are cut off")
        scene.ground.lab.network.heal()
        scene.settle()
        after = scene.ground.record()
        assert (after.token, after.members) == (before.token, before.members)
        assert scene.clients.verdict().violations == []
