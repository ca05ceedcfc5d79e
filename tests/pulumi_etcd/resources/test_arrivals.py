import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from etcd_bootstrap.formats.status import NO_ROUTE, Status
from pulumi_etcd.resources import arrivals
from pulumi_etcd.resources.arrivals import Arrival, Watch, from_console
from pulumi_etcd.userdata.guest import seed

NAMES = ("a", "b", "c")
STRANDED = f"[ 61.2] pulumi-etcd[812]: cannot fetch the agent: {seed.NO_ROUTE} s3 (timed out)\r\n"


def member(name, **changes):
    status = Status(
        name, time.time() + 1, "serving", "", serving=True, voters=NAMES, settings="new"
    )
    return replace(status, **changes)


@pytest.fixture
def platform(monkeypatch):
    fake = SimpleNamespace(now=0.0, arrivals=[])
    fake.read = lambda *_: fake.arrivals
    monkeypatch.setattr(arrivals.kinds, "load", lambda _: fake)
    monkeypatch.setattr(arrivals, "time", SimpleNamespace(monotonic=lambda: fake.now))
    fake.watch = Watch({"kind": "", "address": {}})
    return fake


def test_only_our_last_line_on_a_console_counts():
    assert from_console("a", "i-1", STRANDED).trouble == f"{NO_ROUTE} s3 (timed out)"
    recovered = STRANDED + "pulumi-etcd[812]: a: waiting: a listing\nStarted pulumi-etcd agent.\n"
    assert from_console("a", "i-1", recovered) == Arrival("a", "i-1", booted=True)
    assert not from_console("a", "i-1", "Linux version 6.1").booted


def test_a_trouble_that_the_platform_gets_over_does_not_end_the_wait(platform):
    def after(seconds, trouble):
        platform.now += seconds
        platform.arrivals = [Arrival("a", trouble=trouble, give_up_after=arrivals.RETRIED)]
        return platform.watch.reason_to_give_up([])

    steps = [(10, "no key"), (80, "no key"), (10, ""), (10, "no key"), (90, "no key")]
    assert [after(*step) for step in steps] == ["", "", "", "", "a: no key"]


def test_a_first_up_shows_what_each_machine_has_reached(platform):
    platform.now, platform.arrivals = (
        10,
        [Arrival("d"), Arrival("e", "i-5"), Arrival("f", "i-6", True)],
    )
    waiting = {"serving": False, "sentence": "waiting: there is no quorum yet: a does not answer"}
    fresh = [member("b", **waiting, has_disk=True), member("c", **waiting, has_etcd=True)]
    assert platform.watch.reason_to_give_up(fresh) == ""
    assert platform.watch.describe(fresh, "new", 3) == (
        "0 of 3 members serve; b has its disk; c has etcd; d is to be launched; e is launched; "
        "f has booted"
    )


def test_a_roll_reads_as_progress():
    fresh = [member("a", current=True), member("b", current=True), member("c", settings="old")]
    assert Watch(None).describe(fresh, "new", 3) == "2 of 3 members updated"
    fresh[2] = member(
        "c", serving=False, state="rolling", has_disk=True, has_etcd=True, member_id=3
    )
    assert Watch(None).describe(fresh, "new", 3) == "2 of 3 members updated; c is restarting"


def test_only_a_missing_route_that_is_reported_during_the_wait_ends_it():
    fresh = [member("a", stranded="it has no route")]
    assert Watch(None).reason_to_give_up(fresh) == ""
    assert Watch(None).reason_to_give_up(fresh, fresh) == "a: it has no route"
