import time
from types import SimpleNamespace

from etcd_bootstrap.agent.observe.timekeeper import Timekeeper

DAY = 86400


def test_a_time_guessed_before_the_store_answers_is_not_carried_on():
    store = SimpleNamespace(now=lambda: None)
    clock = Timekeeper(store)
    assert clock.guess("a").doubt == "no other clock confirms that of a"
    store.now = lambda: time.time() - DAY
    assert round(clock.guess("a").correction / DAY) == -1
    assert round(clock.agree("a", {}).correction / DAY) == -1
