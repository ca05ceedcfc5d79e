"""The receiver of the notifications, which judges them by what really happened."""

import calendar
import itertools
import re
import time

from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.words import moment
from tests.support.simulation.promises import require

MINUTE = 18
"""`Timeouts.notify`, shortened like the other timeouts."""
_TIME = "%Y-%m-%dT%H:%M:%SZ"


class Webhook:
    def __init__(self, world):
        self.world, self.state = world, "up"
        """Or `down`, or `slow`, which takes a message at once and answers 4 s later."""
        self.heard, self.beats = [], []
        self._last = None
        """Who sent the last message, and when its call ended."""
        self._may_repeat = False
        self._short_since = None
        self._owed_since = None

    def receive(self, host, message):
        """Returns the seconds until the answer."""
        if self.state == "down":
            raise AgentError("it does not answer")
        kind, now = message.kind, self.world.now
        # A restore's message has its time. A problem is news again only after a minute without it.
        about = re.search(r"restored at (\S+)\.", message.text)
        identity = kind, about[1] if about else calendar.timegm(time.strptime(message.time, _TIME))
        since_whole = itertools.takewhile(lambda each: each[0] != "whole", reversed(self.heard))
        if kind == "whole":
            repeated = not self._is_troubled()
        elif kind == "restore":
            repeated = identity in self.heard
        else:
            repeated = any(k == kind and abs(identity[1] - at) < MINUTE for k, at in since_whole)
        require(not repeated or self._may_repeat, f"to tell once: {kind} was repeated")
        self.heard.append(identity)
        self.world.transcript.append(f"{host.machine.name}: tells the webhook: {message.text}")
        self._last = host, now + 4 * (self.state == "slow")
        return self._last[1] - now

    def lost(self, host):
        """An agent has died or hung. Its last call counts as under way until it has reported it."""
        self._may_repeat |= bool(self._last and self._last[0] is host and not self._is_known())

    def beat(self):
        require(self.world.members(), "to tell: the heartbeat was called while nothing served")
        self.beats.append(self.world.now)

    def tick(self):
        world = self.world
        # With no store between them, each side of a split network must take the other for dead.
        split = len({host.side for host in world.hosts}) > 1
        self._may_repeat |= split and not all(map(world.reaches_store, world.hosts))
        for host in world.hosts:
            if (
                not host.powered
                or host.asleep_until > world.now
                or (split and not self._is_known())
            ):
                self.lost(host)
        short = world.promises.token and len(world.members()) < world.settings.size
        self._short_since = (self._short_since or world.now) if short else None
        witnesses = [h for h in world.hosts if h.powered and h.awake_since < world.now - 4 * MINUTE]
        if short and witnesses and world.now - self._short_since > 4 * MINUTE:
            self._owed_since = self._owed_since or (len(self.heard), self._is_troubled())

    def require_all_told(self):
        """After a long calm."""
        if self._owed_since:
            count, troubled = self._owed_since
            later = {kind for kind, _ in self.heard[count:]} - {"restore", "whole"}
            require(troubled or later, "to tell: a long outage was never told")
        restored = self.world.store.record.restored
        require(
            not restored or ("restore", moment(restored.time)) in self.heard,
            "to tell: of a restore",
        )
        require(not self._is_troubled(), "to tell: that all is well again")
        require(self.beats and self.world.now - self.beats[-1] <= MINUTE, "to tell: the heartbeat")

    def _kinds(self):
        return [kind for kind, _ in self.heard if kind != "restore"]

    def _is_troubled(self):
        return self._kinds()[-1:] not in ([], ["whole"])

    def _is_known(self):
        """Whether the other agents have had a view since the last call was reported."""
        return self._last is None or self.world.now > self._last[1] + 7
