import time

import pytest

from etcd_bootstrap.net.server_clock import ServerClock, date_of


@pytest.mark.parametrize("date", ["Thu, 01 Jan 1970 00:01:40 GMT", "Thu Jan  1 00:01:40 1970"])
def test_a_date_stands_for_the_middle_of_its_second(date):
    assert date_of({"date": date}) == 100.5


@pytest.mark.parametrize("date", ["", "soon", "Thu, 41 Jan 1970 00:01:40 GMT"])
def test_a_reply_without_a_readable_date_changes_nothing(date, monkeypatch):
    clock = ServerClock()
    clock.learn({"date": date})
    assert clock.now() is None
    monkeypatch.setattr(time, "monotonic", lambda: 5.0)
    clock.learn({"date": "Thu, 01 Jan 1970 00:01:40 GMT"})
    monkeypatch.setattr(time, "monotonic", lambda: 8.0)
    clock.learn({"date": date})
    assert clock.now() == 103.5
