"""The program's side of `pulumi-etcd doctor`, which previews it with a variable set.

Only the program has a cluster's arguments and its provider's login, in whatever language it is.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import pulumi

from etcd_bootstrap.errors import AgentError

VARIABLE = "PULUMI_ETCD_FINDINGS"
"""A file, to which each finding is added as a line of JSON. A later one replaces an earlier."""
OK, FAILED, UNCHECKED = "ok", "FAILED", "not checked"
Facts = Mapping[str, Any]


class Problem(Exception):
    """What would stop `pulumi up`, with its fix."""


class Unchecked(Exception):
    """Why the check could not be made."""


@dataclass(frozen=True)
class Examination:
    checks: Mapping[str, Callable[[Facts], str]]
    """By title. Each only reads, and says what it found to be well. The first is of the login."""
    facts: Mapping[str, pulumi.Input[Any]]
    """A check gets None for one that is unknown until `up`."""


def known(facts: Facts, *keys: str) -> list[Any]:
    for key in keys:
        if facts[key] is None:
            raise Unchecked(f"{key} is unknown until `pulumi up`")
    return [facts[key] for key in keys]


def examine_if_asked(cluster: str, examine: Callable[[], Examination | None]) -> None:
    file = os.environ.get(VARIABLE)
    if not (file and pulumi.runtime.is_dry_run()):
        return

    def note(title: str, verdict: str, text: str) -> None:
        with open(file, "a") as findings:
            print(json.dumps([cluster, title, verdict, text]), file=findings)

    async def run(examination: Examination) -> None:
        facts = {
            k: await pulumi.Output.from_input(v).future() for k, v in examination.facts.items()
        }
        for place, (title, check) in enumerate(examination.checks.items()):
            try:
                note(title, OK, check(facts))
            except Problem as problem:
                note(title, FAILED, str(problem))
                if place == 0:
                    return
            except (Unchecked, AgentError) as error:
                note(title, UNCHECKED, str(error))

    if examination := examine():
        for title in examination.checks:
            note(title, UNCHECKED, "an earlier step failed")
        started: pulumi.Output[Any] = pulumi.Output.from_input(examination)
        started.apply(cast(Any, run))
    else:
        note("account", OK, "this platform has none")
