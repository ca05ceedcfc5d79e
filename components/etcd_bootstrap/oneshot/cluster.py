"""Asking the running etcd members, and changing their membership under a lock."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import ssl
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

from etcd_bootstrap.errors import AgentError, EtcdError
from etcd_bootstrap.etcd import client as etcd
from etcd_bootstrap.etcd.tls import PARTIAL_CHAIN
from etcd_bootstrap.formats.machine import Ports
from etcd_bootstrap.oneshot.flags import Flags
from etcd_bootstrap.oneshot.rules import Add, Change, Move
from etcd_bootstrap.oneshot.survey import Answer, Endpoint, Member, endpoint

LOCK = 0x657463642D627374
"""The ID of the lease that serves as the lock.

Only one grant of an ID can succeed, and a grant writes no key.
"""

_LOCK_TTL = 60
_CHANGE_TIMEOUT = 10.0
_log = logging.getLogger(__name__)


class Cluster:
    def __init__(self, flags: Flags) -> None:
        self._peer_context: ssl.SSLContext | None = None
        self._client_contexts: list[ssl.SSLContext | None] = [None]
        if flags["enable-tls"]:
            self._peer_context = _context(flags, ["tls-peer-ca"], "tls-peer")
            # The client port is tried with the peer certificate, then with the server's, which is
            # the only one that it accepts where the two CAs differ. The server's files may exist
            # only where etcd runs, so a failure to load them is ignored.
            self._client_contexts = [_context(flags, ["tls-peer-ca"], "tls-peer")]
            with contextlib.suppress(AgentError):
                both = ["tls-ca", "tls-peer-ca"]
                self._client_contexts[0] = _context(flags, both, "tls-peer")
                self._client_contexts.append(_context(flags, both, "tls"))
        self._clients: dict[Endpoint, etcd.Client] = {}

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def ask(self, listed: Iterable[Endpoint]) -> dict[Endpoint, Answer]:
        """Ask these endpoints, then those of any other members that they name."""
        answers = self._ask_all(set(listed))
        members = (member for answer in answers.values() for member in answer.members or ())
        named = {endpoint(url) for member in members for url in member.peer_urls}
        unasked = {(host, port) for host, port in named - answers.keys() if host and port}
        return {**answers, **self._ask_all(unasked)}

    @contextlib.contextmanager
    def lock(
        self, answers: Mapping[Endpoint, Answer], change: Change
    ) -> Iterator[Callable[[str], None]]:
        """Take the lock, and yield a function that makes the change, given this machine's URL."""
        leaving = () if isinstance(change, (Add, Move)) else change.ids
        at = next(
            at
            for at, answer in answers.items()
            if answer.serving and answer.member_id not in leaving
        )
        client = self._clients[at]
        expiry = time.monotonic() + _LOCK_TTL
        try:
            client.call("Lease/LeaseGrant", {"TTL": _LOCK_TTL, "ID": LOCK}, _CHANGE_TIMEOUT)
        except etcd.Rejected as error:
            if "already exists" in str(error):
                raise EtcdError("another machine is changing the members") from None
            raise

        def held() -> bool:
            return time.monotonic() + _CHANGE_TIMEOUT < expiry

        def make(peer_url: str) -> None:
            for member_id in leaving or (0,):  # `Add` and `Move` take one step, with no ID.
                if not held():
                    raise EtcdError("the lock ran out before the change was made")
                if isinstance(change, Add):
                    client.add(peer_url, learner=False, timeout=_CHANGE_TIMEOUT)
                elif isinstance(change, Move):
                    client.update(change.id, peer_url, _CHANGE_TIMEOUT)
                else:
                    client.remove(member_id, _CHANGE_TIMEOUT)

        try:
            yield make
        finally:
            # If the lease may have expired, another machine may hold the lock now, so it is not
            # revoked.
            if held():
                with contextlib.suppress(EtcdError):
                    client.call("Lease/LeaseRevoke", {"ID": LOCK})

    def _ask_all(self, endpoints: set[Endpoint]) -> dict[Endpoint, Answer]:
        order = sorted(endpoints)
        with ThreadPoolExecutor(min(len(order), 32) or 1) as pool:
            answers = dict(zip(order, pool.map(self._ask, order)))
        for (host, _), answer in answers.items():
            _log.debug("%s: %s", host, answer)
        return answers

    def _ask(self, at: Endpoint) -> Answer:
        try:
            answer = Answer(_members(etcd.peer_members(*at, self._peer_context)))
        except etcd.Refused:
            answer = Answer(refused=True)
        except EtcdError as error:
            return Answer(error=str(error))
        try:
            client, status = self._connect(at)
            answer = Answer(answer.members, False, status.member_id, status.cluster_id)
            if not client.has_quorum():
                raise EtcdError(f"{at[0]} has no quorum")
            return dataclasses.replace(answer, members=_members(client.members()), serving=True)
        except EtcdError as error:
            refused = answer.refused and isinstance(error, etcd.Refused)
            return dataclasses.replace(answer, refused=refused, error=str(error))

    def _connect(self, at: Endpoint) -> tuple[etcd.Client, etcd.EtcdStatus]:
        if at in self._clients:
            return self._clients[at], self._clients[at].status()
        failures = []
        for context in self._client_contexts:
            client = etcd.Client(at[0], Ports.client, context)
            try:
                status = client.status()
            except EtcdError as error:
                client.close()
                failures.append(error)
                if isinstance(error, etcd.TimedOut):
                    break
            else:
                self._clients[at] = client
                return client, status
        raise failures[-1]


def _members(members: Iterable[etcd.Member]) -> tuple[Member, ...]:
    return tuple(
        Member(m.id, m.name, m.peer_urls, bool(m.client_urls), m.learner)
        for m in sorted(members, key=lambda m: (m.name, m.id))
    )


def _context(flags: Flags, authorities: Iterable[str], pair: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= PARTIAL_CHAIN
    try:
        for name in authorities:
            what = f"--{name} {flags[name]}"
            context.load_verify_locations(flags[name])
        cert, key = flags[f"{pair}-cert"], flags[f"{pair}-key"]
        what = f"--{pair}-cert {cert} with --{pair}-key {key}"
        # With an empty password an encrypted key fails to load. With none, OpenSSL would prompt for
        # one.
        context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise AgentError(f"cannot load {what}: {error.strerror}") from None
    return context
