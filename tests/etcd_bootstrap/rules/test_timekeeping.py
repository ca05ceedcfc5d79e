import pytest

from etcd_bootstrap.rules.model.timekeeping import STORE, TimeOfDay, agree


@pytest.mark.parametrize("error", [-3600.0, 3.0, 3600.0])
def test_a_machine_with_a_wrong_clock_goes_by_the_others(error):
    assert agree("a", {"b": -error, "c": -error, STORE: -error}, None) == TimeOfDay(-error)


@pytest.mark.parametrize("error", [-3600.0, 3600.0])
def test_a_wrong_clock_elsewhere_changes_nothing(error):
    assert agree("a", {"b": error, "c": 0.3, STORE: -0.9}, None) == TimeOfDay()
    assert agree("a", {"b": 0.0, "c": 0.0, STORE: error}, None) == TimeOfDay(store=error)


def test_with_no_majority_the_time_goes_on_without_a_jump_and_is_in_doubt():
    machine_jumped = agree("a", {STORE: -3600.0}, carried=-3600.0)
    store_jumped = agree("a", {STORE: -3600.0}, carried=0.0)
    assert (machine_jumped.correction, store_jumped.correction) == (-3600.0, 0.0)
    for each in (machine_jumped, store_jumped):
        assert each.doubt == "the clock of a is 60 min ahead of that of the store"


def test_an_agent_that_starts_with_no_majority_believes_the_store():
    time = agree("a", {STORE: 3600.0}, carried=None)
    assert time.correction == 3600.0 and time.doubt
