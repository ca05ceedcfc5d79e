"""The cluster's history, to which agents and operators add."""

from __future__ import annotations

import contextlib
import getpass
import os
import socket
import time
from collections.abc import Sequence

from etcd_bootstrap.errors import AgentError, Conflict
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.history import Event, History
from etcd_bootstrap.formats.store_keys import HISTORY
from etcd_bootstrap.stores.base import Store, Stored

_ATTEMPTS = 10


def parsed(kind: type[documents.T], stored: Stored | None) -> documents.T:
    """Return the stored document, or an empty one if it is missing or unreadable.

    That is safe because no decision depends on these documents.
    """
    return documents.load_or_none(kind, stored.data if stored else None) or kind()


def add(store: Store, events: Sequence[Event]) -> None:
    for _ in range(_ATTEMPTS):
        stored = store.read(HISTORY)
        before = parsed(History, stored)
        after = before.plus(events)
        with contextlib.suppress(Conflict):
            if after != before:
                store.swap(HISTORY, documents.dump(after), stored.version if stored else None)
            return
    raise Conflict(f"others keep writing {HISTORY}")


def add_order(store: Store, serial: int, what: str) -> None:
    """Add an order to the history. A failure is ignored, since the order is valid without this."""
    with contextlib.suppress(AgentError, OSError, KeyError):
        user = os.environ.get("GITHUB_ACTOR") or os.environ.get("SUDO_USER") or getpass.getuser()
        who = f"{user}@{socket.gethostname()}"
        now = store.now() or time.time()
        add(store, [Event(now, "order", f"{who} ordered {what}", f"order {serial} {now}", by=who)])
