"""A history as operations for porcupine, whose model of etcd is in `tools/go/porcupine`."""

import bisect
import functools
import itertools
import json
import subprocess
import tempfile
from pathlib import Path

from tests.campaign.history import KEYS, LEASED, SWAP
from tools import go
from tools.folder import TOOLS, lock

OK = "Ok"
_NEVER = 10**9


@functools.cache
def _judge():
    # Go's own cache makes this quick, and a changed model is never judged by an old build.
    with lock("porcupine"), tempfile.TemporaryDirectory(dir=TOOLS) as scratch:
        go.build("porcupine", Path(scratch))
        return Path(scratch, "judge").replace(TOOLS / "porcupine")


def verdict(history, facts, forgiven, page=None):
    """`OK`, `Illegal`, or `Unknown` if the search took too long."""
    asked = {call.value: call for call in history.calls}
    made = sorted((fact for fact in facts if fact.value in asked), key=lambda fact: fact.revision)
    operations = [
        *_reads(history, made),
        *_writes(history, made, asked),
        *_revocations(history),
        *_restores(history, forgiven),
    ]
    command = [_judge(), *filter(None, [page])]
    return subprocess.check_output(command, input=json.dumps(operations), text=True).strip()


def _operation(start, end, text, **parts):
    return {"Start": round(start * 1e6), "End": round(end * 1e6), "Text": str(text), **parts}


def _entry(value, revision):
    return {"Value": value, "Revision": revision}


def _reads(history, made):
    for call in history.calls:
        if call.reply and not call.reply.wrote:
            found = {place: _entry(*call.reply.held(key)) for place, key in enumerate(KEYS)}
            writes = bisect.bisect(made, call.reply.revision, key=lambda fact: fact.revision)
            yield _operation(call.start, call.end, call, Found=found, Writes=writes)


def _writes(history, made, asked):
    """One with no reply has no effect unless somebody saw it. Then it ended before any later."""
    answered = sorted((call.reply.revision, call.end) for call in history.calls if call.reply)
    ends = [*itertools.accumulate((end for _, end in reversed(answered)), min, initial=_NEVER)]
    for place, fact in enumerate(made, 1):
        call = asked[fact.value]
        later = len(answered) - bisect.bisect_left(answered, (fact.revision, 0))
        yield _operation(
            call.start,
            call.end if call.reply else max(call.start, ends[later]),
            call,
            Writes=place,
            Put={KEYS.index(key): _entry(call.value, fact.revision) for key in call.keys},
            Unchanged={KEYS.index(call.keys[0]): call.expected} if call.kind == SWAP else {},
        )


def _revocations(history):
    """Twice each: a restore can bring the lease back between two tries."""
    for one in history.revocations * 2:
        yield _operation(one.start, one.end, one, Revoke={KEYS.index(LEASED): one.value})


def _restores(history, forgiven):
    """No receipt shows whether a restore kept a revocation, so it may always change that key."""
    first = {}
    for call in sorted((call for call in history.calls if call.reply), key=lambda call: call.end):
        first.setdefault(call.reply.cluster, call.end)
    for end in list(first.values())[1:]:
        if times := [licence.time for licence in history.licences if licence.time < end]:
            keys = KEYS if max(times) in forgiven.values() else [LEASED]
            yield _operation(max(times), end, "restore", Restore=list(map(KEYS.index, keys)))
