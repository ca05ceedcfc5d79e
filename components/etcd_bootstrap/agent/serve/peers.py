"""Calls between agents, over mutual TLS with the peer certificates.

    GET /v1/report              the agent's `Report`
    GET /v1/database/<data ID>  a survivor's database, once it has promised never to run it again

A request for a report carries `news`, a digest of the caller's own report. When that changes, the
agent that was asked makes a new view. So changes spread at once, and an idle cluster hardly needs
to poll.
"""

from __future__ import annotations

import contextlib
import http.client
import socket
import ssl
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from etcd_bootstrap.agent.instructions import Contexts
from etcd_bootstrap.agent.serve.listener import Reply
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.disk_state import DiskState
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.record import member_with_data
from etcd_bootstrap.formats.report import Report

_TIMEOUT = 5.0


def news(report: Report) -> str:
    """Return a digest of the parts of a report that other agents act on."""
    member = member_with_data(report.record.members, report.data_id) if report.record else None
    if member and member.joining and not report.ready:
        # Nobody can act until it has caught up, and their views would slow its etcd's start.
        return "catching up"
    return str(hash(repr(replace(report, served_at=0.0, progress=0, db_size=0, db_in_use=0))))


class Peer:
    def __init__(self, machine: Machine) -> None:
        self._address = machine.host, machine.ports.agent
        self._kept: tuple[Contexts, http.client.HTTPSConnection] | None = None

    def report(self, contexts: Contexts, caller: str, own_news: str) -> Report:
        answer = self.get(contexts, "/v1/report", _TIMEOUT, {"Caller": caller, "News": own_news})
        return documents.load(Report, answer)

    def get(
        self, contexts: Contexts, path: str, timeout: float, headers: dict[str, str] | None = None
    ) -> bytes:
        """Return the body at that path. `timeout` is for the answer: a dead peer fails sooner."""
        kept, self._kept = self._kept, None
        if kept and kept[0] is contexts:
            # A kept connection may have been closed from the other end: dial again.
            closed = ConnectionError, ssl.SSLError, http.client.HTTPException
            with _as_agent_error(), contextlib.suppress(*closed):
                return self._answer(contexts, kept[1], path, timeout, headers or {})
        with _as_agent_error():
            connection = self._dial(contexts, min(timeout, _TIMEOUT))
            return self._answer(contexts, connection, path, timeout, headers or {})

    def database(self, contexts: Contexts, data_id: str) -> Iterator[bytes]:
        with _as_agent_error(), contextlib.closing(self._dial(contexts, 60.0)) as connection:
            response = _get(connection, f"/v1/database/{data_id}", {})
            yield from iter(lambda: response.read(1 << 20), b"")
            if response.length:
                raise AgentError("the transfer was cut short")

    def _answer(
        self,
        contexts: Contexts,
        connection: http.client.HTTPSConnection,
        path: str,
        timeout: float,
        headers: dict[str, str],
    ) -> bytes:
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(connection.close)
            connection.sock.settimeout(timeout)
            if timeout > _TIMEOUT:
                _enable_keepalive(connection.sock)
            answer = _get(connection, path, headers).read()
            on_failure.pop_all()
        if timeout > _TIMEOUT:  # If it were kept, its keepalive probes would go on.
            connection.close()
        else:
            self._kept = contexts, connection
        return answer

    def _dial(self, contexts: Contexts, timeout: float) -> http.client.HTTPSConnection:
        host, port = self._address
        connection = http.client.HTTPSConnection(
            host, port, timeout=timeout, context=contexts.peer_client
        )
        connection.connect()
        connection.auto_open = 0  # It would dial again by itself, and skip the check of the name.
        _require_peer(connection.sock, contexts)
        return connection


def _enable_keepalive(link: socket.socket) -> None:
    """Make the link fail within 10 s if the peer loses power, which closes no connections."""
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if sys.platform == "linux":
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 2)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 2)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 4)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 10_000)


def _get(
    connection: http.client.HTTPSConnection, path: str, headers: dict[str, str]
) -> http.client.HTTPResponse:
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    if response.status != 200:
        raise AgentError(response.read(200).decode(errors="replace"))
    return response


@contextlib.contextmanager
def _as_agent_error() -> Iterator[None]:
    try:
        yield
    except socket.timeout:
        raise AgentError("timed out") from None
    except ssl.SSLError as error:
        detail = getattr(error, "verify_message", "") or getattr(error, "reason", "") or error
        raise AgentError(f"TLS failed: {detail}") from None
    except (OSError, http.client.HTTPException) as error:
        raise AgentError(str(getattr(error, "strerror", "") or error).lower()) from None


class Answers:
    """This agent's side of the same routes."""

    def __init__(
        self,
        report: Callable[[], Report | None],
        offered: Callable[[DiskState], Path],
        heard: Callable[[str], None],
    ) -> None:
        self._report = report
        self._offered = offered
        self._heard = heard
        self._news: dict[str, str] = {}

    def __call__(self, path: str, headers: Mapping[str, str]) -> Reply:
        caller, latest = headers.get("caller", ""), headers.get("news", "")
        if caller and self._news.get(caller) != latest:
            self._news[caller] = latest
            self._heard(caller)
        report = self._report()
        if report is None:
            return Reply(503, b"its agent is starting")
        if path == "/v1/report":
            return Reply(200, documents.dump(report), "application/json")
        disk_state = report.disk_state
        if (
            disk_state
            and disk_state.revision is not None
            and path == f"/v1/database/{disk_state.data_id}"
        ):
            return Reply(200, self._offered(disk_state), "application/octet-stream")
        return Reply(404, b"its agent has nothing at that path")


class PeerDoor:
    """Lets only peers call, by whatever the agent's contexts are at that moment."""

    def __init__(self, contexts: Callable[[], Contexts | None]) -> None:
        self._contexts = contexts

    def secure(self, plain: socket.socket) -> ssl.SSLSocket:
        link = self._current().peer_server.wrap_socket(plain, server_side=True)
        self.check(link)
        return link

    def check(self, link: ssl.SSLSocket) -> None:
        _require_peer(link, self._current())

    def _current(self) -> Contexts:
        contexts = self._contexts()
        assert contexts
        return contexts


def _require_peer(link: ssl.SSLSocket, contexts: Contexts) -> None:
    """Close the link and raise unless the other end has a peer's certificate that is not revoked.

    If one CA signs both, a client's certificate verifies too. Only its name tells it from a peer's.
    """
    certificate: Any = link.getpeercert()
    name = contexts.peer_name
    if name and not any(("commonName", name) in part for part in certificate["subject"]):
        refusal = f"its certificate is not named {name}"
    elif f"{int(certificate['serialNumber'], 16):x}" in contexts.refused_peers:
        refusal = "its certificate is revoked"
    else:
        return
    link.close()
    raise ssl.SSLError(refusal)
