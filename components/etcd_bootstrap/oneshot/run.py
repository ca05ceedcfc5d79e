"""Survey, decide, act, until the file can be written or the wait is over."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import random
import signal
import sys
import time

from etcd_bootstrap.errors import AgentError, EtcdError, PlatformError
from etcd_bootstrap.formats.machine import Phase
from etcd_bootstrap.net.retry import Transient
from etcd_bootstrap.oneshot import data, output, rules
from etcd_bootstrap.oneshot.amazon import Amazon
from etcd_bootstrap.oneshot.cluster import Cluster
from etcd_bootstrap.oneshot.discovery import Discovery
from etcd_bootstrap.oneshot.flags import Flags, seconds
from etcd_bootstrap.oneshot.rules import Add, Change, Decision, Move, Refuse, Remove, Start, Wait
from etcd_bootstrap.oneshot.survey import Member, Survey, endpoint

_VERBS = {
    Remove: "removing members",
    Add: "adding myself",
    Move: "updating my member",
}
_FORBIDDEN = ("permission denied", "user name is empty", "user name not found")
_log = logging.getLogger(__name__)


def run(flags: Flags) -> int:
    level = logging.DEBUG if flags["debug"] else logging.INFO
    logging.basicConfig(format="etcd-bootstrap: %(message)s", level=level)
    # A container's first process ignores SIGTERM by default, and this one may have a lock to
    # release.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.ExitStack() as stack:
            _Run(flags, stack).finish()
    except AgentError as error:
        _log.error("%s", error)
        return 1
    except KeyboardInterrupt:
        _log.error("interrupted")
        return 1
    return 0


class _Run:
    def __init__(self, flags: Flags, stack: contextlib.ExitStack) -> None:
        output.check(flags)
        self._flags = flags
        self._scheme = "https" if flags["enable-tls"] else "http"
        self._amazon = Amazon()
        self._discovery = Discovery(flags, self._amazon, stack)
        self._cluster = stack.enter_context(contextlib.closing(Cluster(flags)))
        self._data = data.inspect(flags["data-dir"])
        self._deadline = time.monotonic() + seconds(flags["wait"])
        self._pretended: list[Change] = []
        """The changes that a dry run would have made."""
        self._said: set[str] = set()
        self._pause = 0.0

    def finish(self) -> None:
        while True:
            try:
                register = self._amazon.registrar(self._flags)
                break
            except Transient as error:
                self._wait(str(error))
        survey, start = self._converge()
        text = output.render(self._flags, survey, start)
        if self._flags["dry-run"]:
            sys.stdout.write(text)
            return
        output.write(self._flags["output-file"], text)
        _log.info("wrote %s", self._flags["output-file"])
        live = (Phase.STARTING, Phase.RUNNING)
        machines = [m for m in survey.listing.machines if m.address and m.phase in live]
        if register and machines:
            register(machines)

    def _converge(self) -> tuple[Survey, Start]:
        """Survey and act until the decision is to start. Return that survey and that decision."""
        previous, since = None, 0.0
        while True:
            began = time.monotonic()
            try:
                survey = self._survey()
                output.check_name(survey.listing.me.name)
                decision = rules.decide(survey)
                if decision != previous:
                    previous, since = decision, time.monotonic()
                action = decision.action
                if isinstance(action, Refuse):
                    raise AgentError(decision.reason)
                if isinstance(action, Wait):
                    self._wait(decision.reason)
                elif decision.confirm and began - since < decision.confirm:
                    # Confirming may run past --wait, but only by the grace, in case the evidence
                    # keeps changing.
                    self._wait(f"making sure that {decision.reason}", grace=3 * rules.SETTLE)
                elif isinstance(action, Start):
                    self._announce(
                        decision, "creating the cluster" if action.new else "starting as a member"
                    )
                    return survey, action
                else:
                    self._change(survey, decision, action)
            except EtcdError as error:
                if any(text in str(error) for text in _FORBIDDEN):
                    advice = "the certificate's common name must be a user with etcd's root role"
                    raise AgentError(f"{error}: {advice}") from None
                # etcd refuses changes for 5 s after a member connects.
                self._wait(str(error), grace=rules.SETTLE)
            except PlatformError as error:
                previous = None
                self._wait(f"discovery failed: {error}")

    def _survey(self) -> Survey:
        listing = self._discovery.listing()
        survey = Survey(listing, self._scheme, self._data, {})
        urls = [survey.peer_url(machine) for machine in listing.machines if machine.host]
        answers = self._cluster.ask(map(endpoint, urls))
        for at, answer in answers.items():
            if answer.members and self._pretended:
                members = self._pretend(answer.members, survey.own_url)
                answers[at] = dataclasses.replace(answer, members=members)
        serving = [answer for answer in answers.values() if answer.serving]
        names = {member.name for answer in serving for member in answer.members or ()}
        unlisted = names - {machine.name for machine in listing.machines}
        return dataclasses.replace(
            survey, answers=answers, existences=self._discovery.look_up(unlisted)
        )

    def _change(self, survey: Survey, decision: Decision, change: Change) -> None:
        if self._flags["dry-run"]:
            self._announce(decision, f"dry run, so not {_VERBS[type(change)]}")
            self._pretended.append(change)
            return
        with self._cluster.lock(survey.answers, change) as make:
            # Another machine may have made its own change since the survey.
            if rules.decide(self._survey()) != decision:
                raise EtcdError("the cluster changed while I took the lock")
            self._announce(decision, _VERBS[type(change)])
            make(survey.own_url)
        # After a change, leave time to finish even if --wait has run out.
        self._deadline = max(self._deadline, time.monotonic() + rules.SETTLE)

    def _pretend(self, members: tuple[Member, ...], own_url: str) -> tuple[Member, ...]:
        """Return the members as they would be after the changes that a dry run has skipped."""
        for change in self._pretended:
            if isinstance(change, Remove):
                members = tuple(m for m in members if m.id not in change.ids)
            elif isinstance(change, Add):
                members += (Member(0, "", (own_url,), started=False),)
            else:
                members = tuple(
                    dataclasses.replace(m, peer_urls=(own_url,)) if m.id == change.id else m
                    for m in members
                )
        return members

    def _announce(self, decision: Decision, verb: str) -> None:
        self._say(logging.INFO, f"{verb}: {decision.reason}")
        if decision.warning:
            self._say(logging.WARNING, f"warning: {decision.warning}")

    def _say(self, level: int, sentence: str) -> None:
        """Log the sentence, unless it has been logged before."""
        if sentence not in self._said:
            self._said.add(sentence)
            self._pause = 0.0
            _log.log(level, "%s", sentence)

    def _wait(self, reason: str, grace: float = 0.0) -> None:
        left = self._deadline + grace - time.monotonic()
        if left <= 0:
            path = self._flags["output-file"]
            raise AgentError(f"gave up, and left {path} as it was: {reason}")
        self._say(logging.INFO, f"waiting: {reason}")
        # Each survey costs calls to the platform, which every machine is making too.
        self._pause = min(self._pause + 0.5, 1.0 if grace else 3.0)
        time.sleep(min(left, self._pause * random.uniform(0.8, 1.2)))
