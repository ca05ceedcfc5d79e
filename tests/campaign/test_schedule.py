import pytest

from tests.campaign import schedule
from tests.campaign.changes import Changes
from tests.campaign.faults import Faults
from tests.campaign.grounds.gcp import Gcp
from tests.campaign.grounds.local import Local


def test_a_seed_gives_the_same_rounds_however_long_the_run():
    short, long, other = (schedule.plan(Gcp, *run).rounds for run in ((7, 20), (7, 60), (9, 20)))
    assert short == long[: len(short)] != other
    assert sum(len(round.faults) for round in short) >= 20


@pytest.mark.parametrize("ground", [Gcp, Local])
@pytest.mark.parametrize("seed", [2, 5])
def test_a_run_deals_every_fault_and_every_change_that_its_ground_has(ground, seed):
    plan = schedule.plan(ground, seed, 200)
    dealt = {fault.kind for round in plan.rounds for fault in round.faults}
    dealt |= {round.change for round in plan.rounds if round.change}
    assert dealt == {*schedule.KINDS, *schedule.CHANGES} - ground.lacks(plan.topology)
    assert dealt <= {*dir(Faults), *dir(Changes)}


def test_six_seeds_in_a_row_cover_each_topology_on_each_version():
    plans = [schedule.plan(Gcp, seed, 1) for seed in range(11, 17)]
    assert len({(plan.topology, plan.versions) for plan in plans}) == 6


@pytest.mark.parametrize("seed", range(20))
def test_a_rounds_faults_leave_a_majority_of_the_disks(seed):
    size, plan = 3, schedule.plan(Gcp, seed, 200)
    for round in plan.rounds:
        after = schedule.other_size(size) if round.change == "scale" else size
        lost = sum(schedule.destroys_data(fault.kind, plan.topology) for fault in round.faults)
        assert 2 * lost < min(size, after)
        size = after
