from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from etcd_bootstrap.formats.agreement import Disagreement, Hash, Position, Sample
from etcd_bootstrap.formats.record import Role
from etcd_bootstrap.rules import planner
from etcd_bootstrap.rules.model.actions import MoveLeader
from etcd_bootstrap.rules.upkeep import agreement
from etcd_bootstrap.rules.upkeep.agreement import DAY, contradict, judge
from tests.support.views import whole, with_me

VOTERS = (1, 2, 3)


def sample(id, value=7, revision=50, compacted=10, version="3.6.1"):
    return Sample(id, version, Position(revision, 90, 90), Hash(50, compacted, value))


def disagreement(*members, time=10 * DAY, majority=True, voters=VOTERS):
    return Disagreement(time, members, tuple(f"m{id}" for id in members), majority, voters)


def found(now, *earlier):
    return with_me(whole(1), disagreement=now, disagreements=(*earlier, now))


def leaving(step):
    return [member.name for member in step.action.record.members if member.role is Role.REMOVING]


@given(st.lists(st.booleans(), min_size=1, max_size=30), st.data())
def test_positions_in_one_history_never_contradict_each_other(writes, data):
    def position():
        indexes = st.lists(st.integers(0, len(writes)), min_size=3, max_size=3)
        applied, read, committed = sorted(data.draw(indexes))
        return Position(sum(writes[:read]), applied, committed)

    assert not contradict(position(), position())


def test_one_missing_write_shows_at_one_index_and_more_show_across_several():
    assert contradict(Position(45, 90, 90), Position(44, 90, 90))
    assert contradict(Position(25, 90, 92), Position(145, 189, 190))


@pytest.mark.parametrize(
    ("third", "differing", "complete"),
    [
        (sample(3), set(), True),
        (sample(3, value=8), {3}, True),
        (sample(3, revision=49), {3}, True),
        (sample(3, value=8, version="3.6.9"), {3}, True),
        (sample(3, value=8, revision=49, version="3.7.0"), set(), True),
        (sample(3, value=8, compacted=11), set(), False),
        (replace(sample(3), hash=None), set(), False),
    ],
)
def test_a_member_differs_only_at_the_same_point_and_minor_version(third, differing, complete):
    verdict = judge([third, sample(1), sample(2)], 3)
    assert {1, 2} <= verdict.agreed and (verdict.differing, verdict.complete) == (
        differing,
        complete,
    )


def test_a_majority_is_one_of_all_the_voters():
    verdict = judge([sample(1), sample(2), sample(3, value=8)], 5)
    assert (verdict.agreed, verdict.differing) == (set(), {1, 2, 3})


def test_a_member_that_etcd_refuses_is_odd_only_if_the_others_agree():
    assert judge([sample(1), sample(2)], 3, refused=[3]).differing == {3}
    assert judge([sample(1), sample(2, value=8)], 3, refused=[3]).differing == {1, 2}


@pytest.mark.parametrize(
    "earlier",
    [
        (),
        (disagreement(9, time=9 * DAY - 1),),
        (disagreement(1, 2, majority=False),),
        (disagreement(2, 9, majority=False, voters=(2, 9)),),
    ],
    ids=["the first", "a day after another", "a third has returned", "a split was settled"],
)
def test_a_first_disagreement_is_mended(earlier):
    assert leaving(planner.plan(found(disagreement(2), *earlier))) == ["m2"]


@pytest.mark.parametrize(
    ("view", "words"),
    [
        (found(disagreement(2), disagreement(9, time=9 * DAY + 1)), "m9 within a day"),
        (found(disagreement(1, 2, 3, majority=False)), "no majority agrees"),
        (found(disagreement(2, 3)), "more than one member"),
        (
            found(disagreement(2), disagreement(1, 2, majority=False, voters=(1, 2))),
            "before the last member",
        ),
    ],
)
def test_anything_more_is_left_to_a_person(view, words):
    step = planner.plan(view)
    assert step.action is None and step.stuck and words in step.reason


def test_it_waits_for_the_other_members_and_for_a_turn_to_end():
    view = found(disagreement(2))
    down = replace(view, peers=(view.peers[0], replace(view.peers[1], serving=False)))
    for busy in (down, with_me(view, record=replace(view.record, turn=3))):
        step = planner.plan(busy)
        assert step.action is None and not step.stuck and "differs" in step.reason


def test_a_leader_hands_over_before_it_goes():
    view = found(disagreement(1))
    view = with_me(view, record=planner.plan(view).action.record)
    assert isinstance(planner.plan(view).action, MoveLeader)


def test_another_member_takes_the_backups_of_a_leader_in_dispute():
    takers = [n for n in VOTERS if agreement.takes_backups(whole(n, disagreement=disagreement(1)))]
    assert takers == [2]


def test_etcds_own_check_is_left_out_only_where_it_found_no_majority():
    checks = [agreement.checks_at_start(with_me(whole(2), contradicted_by=n)) for n in range(3)]
    assert checks == [True, False, True]


def test_etcds_own_check_is_left_out_where_it_would_stall_the_peers():
    assert not agreement.checks_at_start(whole(2, db_size=1 << 30))
