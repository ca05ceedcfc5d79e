"""Which of the facts that hold now are new enough, and have lasted long enough, to be events."""

from __future__ import annotations

from collections.abc import Iterator

from etcd_bootstrap.formats.history import Event
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.rules.model.view import View
from etcd_bootstrap.rules.reporting import events

_MIN_TROUBLE_DURATION = 10.0
"""Seconds that a health problem must last to be an event, so that a restart or election is none."""


class EventFilter:
    def __init__(self) -> None:
        self._since: dict[tuple[str, bool], float | None] = {}
        """When each fact that holds now began, by its topic and `ends`. None once it is yielded."""
        self._started = False

    def new_events(self, view: View, status: Status) -> Iterator[Event]:
        if view.me.disk_state and not self._started:
            self._started = True
            yield from events.at_start(view)
        before, self._since = self._since, {}
        for event in events.holding_now(view, status):
            since = before.get((event.topic, event.ends), view.now)
            must_last = event.kind == "health" and not event.ends
            if since is not None and not (must_last and view.now - since < _MIN_TROUBLE_DURATION):
                since = None
                yield event
            self._since[event.topic, event.ends] = since
