import pytest

from etcd_bootstrap.rules.model.timekeeping import STORE, TimeOfDay, agree

ALONE = "no other clock confirms that of a"


def time_of(others, carried=None, has_store=True):
    return agree("a", others, carried, has_store)


@pytest.mark.parametrize("error", [-3600.0, 3.0, 3600.0])
def test_a_machine_with_a_wrong_clock_goes_by_the_others(error):
    assert time_of({"b": -error, "c": -error, STORE: -error}) == TimeOfDay(-error)


@pytest.mark.parametrize("error", [-3600.0, 3600.0])
def test_a_wrong_clock_elsewhere_changes_nothing(error):
    assert time_of({"b": error, "c": 0.3, STORE: -0.9}) == TimeOfDay()
    assert time_of({"b": 0.0, "c": 0.0, STORE: error}) == TimeOfDay(store=error)


def test_with_no_majority_the_time_goes_on_without_a_jump_and_is_in_doubt():
    machine_jumped = time_of({STORE: -3600.0}, carried=TimeOfDay(-3600.0))
    store_jumped = time_of({STORE: -3600.0}, carried=TimeOfDay())
    assert (machine_jumped.correction, store_jumped.correction) == (-3600.0, 0.0)
    for each in (machine_jumped, store_jumped):
        assert each.doubt == "the clock of a is 60 min ahead of that of the store"


def test_an_agent_that_starts_with_no_majority_believes_the_store():
    time = time_of({STORE: 3600.0})
    assert time.correction == 3600.0 and time.doubt


@pytest.mark.parametrize(
    ("carried", "expected"),
    [
        (TimeOfDay(0.4), TimeOfDay()),
        (None, TimeOfDay(doubt=ALONE)),
        (TimeOfDay(doubt="the clocks disagreed"), TimeOfDay(doubt=ALONE)),
        (TimeOfDay(-600.0), TimeOfDay(-600.0, doubt=ALONE)),
    ],
)
def test_the_only_clock_in_reach_is_trusted_while_it_shows_the_agreed_time(carried, expected):
    assert time_of({}, carried) == expected


def test_an_agent_with_no_store_and_no_peer_goes_by_its_own_clock():
    assert time_of({}, TimeOfDay(-600.0), has_store=False) == TimeOfDay()
