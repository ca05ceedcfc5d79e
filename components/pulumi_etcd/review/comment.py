"""One stack's part of the comment on a pull request.

It shows names and never values or error messages, which can hold secrets.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pulumi_etcd.review.verdict import Impact, Step, read_steps, verdicts

_MOST_STEPS = 80
"""GitHub allows a comment 65,536 characters, for all stacks."""
_MEANING = {
    Impact.NOTHING: "nothing",
    Impact.CREATION: "a new cluster",
    Impact.RESIZE: "a change of size",
    Impact.RESTART: "a rolling restart",
    Impact.REPLACEMENT: "a rolling replacement",
    Impact.FINISH: "the finish of a takeover",
    Impact.LOSS: "the loss of data",
}
NO_STATE = (
    "**The stack has no state**, so nothing can be said about a running cluster. Check the "
    "backend's URL, or run the first `pulumi up`."
)
_REFUSING_TYPES = r"etcd:(index:)?(Guard|Renewal|Authority|Revocations|LocalIssuer|LocalMembers)\b"
"""Matches the types of the resources whose errors mean that a change was refused."""
_FAILED = "**The preview failed.** The job's log says why."
_REFUSED = "**The change is refused**: the running cluster cannot take it. The job's log says why."


@dataclass(frozen=True)
class Review:
    passed: bool
    markdown: str


def review(stack: str, preview: Mapping[str, Any], succeeded: bool) -> Review:
    steps = read_steps(preview)
    if any(step.type == "pulumi:pulumi:Stack" and step.op == "create" for step in steps):
        return failure(stack, NO_STATE)
    judged = verdicts(steps)
    lost = [verdict for verdict in judged if verdict.impact is Impact.LOSS]
    lines = []
    if not succeeded:
        # A preview that stopped halfway can prove a loss of data, but cannot prove that the rest is
        # harmless. So only losses are reported.
        judged = lost
        lines = [_REFUSED if _is_refusal(preview) else _FAILED, ""]
    elif not judged:
        lines = ["The stack has no etcd cluster.", ""]
    for verdict in judged:
        lines.append(f"- Cluster {_code(verdict.cluster)}: **{_MEANING[verdict.impact]}**")
        lines += [f"  - {reason[0].upper()}{reason[1:]}." for reason in verdict.reasons]
    changed = [step for step in steps if step.changes]
    return Review(succeeded and not lost, _section(stack, [*lines, *_table(changed)]))


def failure(stack: str, text: str = _FAILED) -> Review:
    return Review(False, _section(stack, [text]))


def _is_refusal(preview: Mapping[str, Any]) -> bool:
    return any(
        note.get("severity") == "error" and re.search(_REFUSING_TYPES, str(note))
        for note in preview.get("diagnostics") or ()
    )


def _section(stack: str, lines: list[str]) -> str:
    return "\n".join([f"### Stack {_code(stack)}", "", *lines]).rstrip() + "\n\n"


def _table(steps: list[Step]) -> list[str]:
    """Return the lines of a folded table of the steps, with deletions and replacements first."""
    if not steps:
        return []
    first = sorted(steps, key=lambda step: step.op not in ("delete", "replace"))[:_MOST_STEPS]
    rows = [f"| {step.op} | {_code(step.type)} | {_code(step.name)} |" for step in first]
    if len(steps) > len(first):
        rows.append(f"| | and {len(steps) - len(first)} more | |")
    summary = f"<details><summary>Resources that change: {len(steps)}</summary>"
    return ["", summary, "", "| step | type | name |", "|---|---|---|", *rows, "", "</details>"]


def _code(name: str) -> str:
    return "`" + re.sub(r"[`|\r\n]", " ", name)[:100] + "`"
