"""Which changes in an agent's report wake the other agents."""

from dataclasses import replace

import pytest

from etcd_bootstrap.agent.serve.peers import news
from etcd_bootstrap.formats.agreement import Position
from etcd_bootstrap.formats.record import Role
from tests.support.views import whole


def starting(role):
    me = whole(3, running=False, has_log=False, ready=False, serving=False).me
    *others, mine = me.record.members
    return replace(me, record=replace(me.record, members=(*others, replace(mine, role=role))))


@pytest.mark.parametrize(("role", "wakes"), [(Role.LEARNER, False), (Role.VOTER, True)])
def test_a_learner_has_no_news_until_it_has_caught_up(role, wakes):
    before = starting(role)
    running = replace(before, running=True, has_log=True)
    assert (news(running) != news(before)) == wakes
    assert news(replace(running, ready=True)) != news(running)


def test_a_write_is_no_news():
    me = whole(1).me
    assert news(replace(me, position=Position(9, 9, 9), db_size=9, served_at=9.0)) == news(me)
