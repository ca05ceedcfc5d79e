"""Removes what clients have stored from etcd's log, which names keys and can quote values."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from datetime import datetime

from etcd_bootstrap.formats.history import Line

_KEPT_FIELDS = re.compile(
    r"(-id|index|term|revision|size|version|took|duration|addr|error|^panic)$"
)
"""Matches the names of the fields that are kept. Requests and responses are not among them."""
_QUOTED = re.compile(r'".*"|\[[\d ]{4,}\]|\[\]byte\{.*\}')
_CRASH = ("panic:", "fatal error:")
_MAX_LENGTH = 400


def scrubbed(text: str) -> str:
    """Return the text, shortened, with "..." in place of quoted strings and byte arrays."""
    return _QUOTED.sub("...", text)[:_MAX_LENGTH]


def lines_of(log: Iterable[str]) -> Iterator[Line]:
    """Yield the log's entries, scrubbed.

    Of lines that are not JSON, only a crash's first is kept.
    """
    moment = 0.0
    for text in log:
        try:
            entry = json.loads(text)
            moment = datetime.strptime(entry["ts"], "%Y-%m-%dT%H:%M:%S.%f%z").timestamp()
            fields = (f"{k}={scrubbed(str(v))}" for k, v in entry.items() if _KEPT_FIELDS.search(k))
            text = " ".join([f"{entry['level']}: {scrubbed(entry['msg'])}", *fields])
        except (ValueError, KeyError, TypeError):
            if not (moment and text.startswith(_CRASH)):
                continue
            text = scrubbed(text)
        yield Line(moment, "etcd", text[:_MAX_LENGTH])
