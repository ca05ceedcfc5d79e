from dataclasses import replace

import pytest

from etcd_bootstrap.formats.record import Role
from etcd_bootstrap.rules.model.actions import Restart, Start
from etcd_bootstrap.rules.planner import plan
from etcd_bootstrap.rules.remembering.memory import Memory
from tests.support import views


def starting(role=Role.LEARNER, name="m3"):
    """Its etcd does not serve, and lists itself under `name`."""
    view = views.whole(3)
    record, members = view.record, view.me.members
    return views.with_me(
        view,
        ready=False,
        serving=False,
        members=(*members[:2], replace(members[2], name=name)),
        record=replace(
            record, members=(*record.members[:2], replace(record.members[2], role=role))
        ),
    )


def test_a_learner_that_missed_its_own_announcement_restarts_once():
    memory = Memory()
    assert plan(memory.complete(starting(), 0)).action is None
    assert plan(memory.complete(starting(), 0.5)).action == Restart(3)
    memory.succeeded(Restart(3), 0.5)
    stopped = views.with_me(starting(), running=False, members=())
    start = plan(memory.complete(stopped, 0.6))
    assert isinstance(start.action, Start) and "last try" not in start.sentence
    assert [plan(memory.complete(starting(), now)).action for now in (0.7, 1.5)] == [None, None]


@pytest.mark.parametrize(
    ("view", "later"),
    [(starting(Role.PROMOTING), 0.5), (starting(name=""), 0.5), (starting(), 6)],
    ids=["it may vote", "it is catching up", "it starts slowly"],
)
def test_no_other_starting_member_is_restarted(view, later):
    memory = Memory()
    assert [plan(memory.complete(view, now)).action for now in (0, later)] == [None, None]
