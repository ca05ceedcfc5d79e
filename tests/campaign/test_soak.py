"""The soak's judge can fail."""

import pytest

from tests.campaign.soak import FILES, Gauges


@pytest.mark.parametrize(
    ("readings", "leaks"),
    [
        ([5] * 10 + [20] * 30, 0),
        ([20] * 39 + [90], 0),
        ([20 + count // 8 for count in range(40)], 1),
    ],
    ids=["warming up", "a moment's peak", "a slow rise"],
)
def test_only_a_figure_that_keeps_rising_is_a_leak(readings, leaks):
    gauges = Gauges()
    gauges.readings["main-0", FILES] = readings
    assert len(list(gauges.leaks())) == leaks
