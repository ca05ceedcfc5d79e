import threading
import time

import pytest

from etcd_bootstrap.agent.observe.probe import Probe
from etcd_bootstrap.errors import AgentError


def test_an_answer_to_an_earlier_question_wakes_the_loop_and_is_never_used():
    release, woken = threading.Event(), threading.Event()
    probe = Probe(0.01, woken.set)
    for question in (lambda: release.wait(60) and "early", lambda: "not asked"):
        probe.ask(question)
        with pytest.raises(AgentError, match="timed out"):
            probe.answer()
    release.set()
    assert woken.wait(60)
    with pytest.raises(AgentError, match="timed out"):
        probe.answer()


def test_a_doubtful_question_is_hardly_waited_for_until_it_has_been_answered_late():
    release, woken = threading.Event(), threading.Event()
    probe = Probe(60, woken.set)
    probe.ask(lambda: release.wait(60), doubtful=True)
    with pytest.raises(AgentError, match="timed out"):
        probe.answer()
    release.set()
    assert woken.wait(60)
    probe.ask(lambda: time.sleep(0.2) or "slow", doubtful=True)
    assert probe.answer() == "slow"


def test_a_fault_in_the_question_is_not_taken_for_silence():
    probe = Probe(60, lambda: None)
    probe.ask(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        probe.answer()
