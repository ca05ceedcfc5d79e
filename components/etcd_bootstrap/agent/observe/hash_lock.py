"""A lock across the members, so that no two of them hash their data at the same time.

A member applies no write while it hashes, so two at once would leave most clients waiting. An agent
first says that it hashes, and then asks the others whether they do. Of two that begin together, at
least one sees the other, and tries again a moment later.

The lock is taken by the member that hashes, whoever asked it to. It needs no store, and an agent
that dies leaves nothing to release.

    GET /v1/hashing  `yes` or `no`
"""

from __future__ import annotations

import contextlib
import random
import threading
import time
from collections.abc import Callable, Iterator

from etcd_bootstrap.errors import AgentError, EtcdError
from etcd_bootstrap.formats.machine import Machine

PATH = "/v1/hashing"
_YES, _NO = b"yes", b"no"
_LONGEST_WAIT = 120.0


class HashLock:
    def __init__(self, ask: Callable[[Machine, str], bytes]) -> None:
        """`ask` gets a path from another member's agent."""
        self.peers: tuple[Machine, ...] = ()
        """The machines whose agents answered for the last view."""
        self._ask = ask
        self._among_threads = threading.Lock()
        self._hashing = False

    def answer(self) -> bytes:
        return _YES if self._hashing else _NO

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with self._among_threads:
            began = time.monotonic()
            while not self._try():
                waited = time.monotonic() - began
                if waited > _LONGEST_WAIT:
                    raise EtcdError("another member is still hashing its data")
                time.sleep(random.uniform(0.01, min(0.05 + waited / 4, 2.0)))
            try:
                yield
            finally:
                self._hashing = False

    def _try(self) -> bool:
        self._hashing = True
        self._hashing = not any(map(self._is_hashing, self.peers))
        return self._hashing

    def _is_hashing(self, machine: Machine) -> bool:
        with contextlib.suppress(AgentError):
            return self._ask(machine, PATH) == _YES
        return False
