"""etcd's log, with nothing that a client has stored. It names keys, and a panic can quote more."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from datetime import datetime

from etcd_bootstrap.formats.history import Line

_HARMLESS = re.compile(r"(-id|index|term|revision|size|version|took|duration|addr|error|^panic)$")
"""The fields that are kept. Requests and responses are not among them."""
_QUOTED = re.compile(r'".*"|\[[\d ]{4,}\]|\[\]byte\{.*\}')
_CRASH = ("panic:", "fatal error:")
_LONGEST = 400


def scrubbed(text: str) -> str:
    return _QUOTED.sub("...", text)[:_LONGEST]


def lines_of(log: Iterable[str]) -> Iterator[Line]:
    moment = 0.0
    for text in log:
        try:
            entry = json.loads(text)
            moment = datetime.strptime(entry["ts"], "%Y-%m-%dT%H:%M:%S.%f%z").timestamp()
            fields = (f"{k}={scrubbed(str(v))}" for k, v in entry.items() if _HARMLESS.search(k))
            text = " ".join([f"{entry['level']}: {scrubbed(entry['msg'])}", *fields])
        except (ValueError, KeyError, TypeError):
            if not (moment and text.startswith(_CRASH)):
                continue
            text = scrubbed(text)
        yield Line(moment, "etcd", text[:_LONGEST])
