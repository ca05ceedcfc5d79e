"""Whole scenarios, told in the agents' own sentences.

In `transcripts/*.txt`, a line that starts with `>` is a command and the lines after it are what
the agents then said. The commands are `Script`'s methods and the simulation's faults. The promises
are checked at every step. `REWRITE=1 pytest` writes the sentences anew: read the diff.
"""

import os
import re

import pytest

from tests.support.simulation.script import TRANSCRIPTS, played


@pytest.mark.parametrize("path", sorted(TRANSCRIPTS.glob("*.txt")), ids=lambda path: path.stem)
def test_the_agents_say_and_do_what_the_transcript_says(path):
    lines = played(path)
    if os.environ.get("REWRITE"):
        path.write_text("\n".join(lines) + "\n")
    assert path.read_text().splitlines() == lines


def test_no_agent_uses_the_planners_own_words():
    said = (line for path in TRANSCRIPTS.glob("*.txt") for line in path.read_text().splitlines())
    jargon = re.compile(
        r"\b(coordinator|steward|seats?|charter|generation|holder|fenced?|ledger|nonce|staging)\b"
    )
    assert [line for line in said if line[:1] not in "#>" and jargon.search(line)] == []
