"""Asking a member itself whether it serves, on whichever of its ports is open to this computer."""

from __future__ import annotations

import contextlib
import re
import socket
import ssl
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.etcd.client import Client as Etcd
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.machine import Machine, url
from etcd_bootstrap.formats.status import HEARTBEAT, Status
from etcd_bootstrap.net.http import Client

_CONNECT, _ANSWER = 0.5, 1.8
"""Seconds. Behind a firewall, the first is all that asking costs."""
OVERDUE = HEARTBEAT + 15
"""Seconds after which an agent that is alive has published again."""

Context = ssl.SSLContext | None
Keys = Callable[[], Context]


def ask(machine: Machine, last: Status, keys: Keys, now: Callable[[], float]) -> Status | None:
    """`last` is its status from the store. None if it cannot be reached.

    An answer that shows the member's own agent to be out of action names it as `silent`.
    """
    answer = _ask(machine, last, keys)
    if answer is None:
        return None
    age = answer.heartbeat - answer.time if answer.heartbeat else 0.0
    return replace(answer, time=now() - age)


def _ask(machine: Machine, last: Status, keys: Keys) -> Status | None:
    host, ports = machine.address or machine.host, machine.ports
    with ThreadPoolExecutor() as pool:
        knock = pool.map(_knock, [host] * 3, (ports.health, ports.metrics, ports.client))
        agent, metrics, client = knock
        if agent is client is False:
            return _down(last, "its agent and its etcd refuse connections")
        # Side by side, since a process that is frozen takes a connection and never answers.
        answers = [
            pool.submit(_agent, host, ports.health) if agent else None,
            pool.submit(_metrics, host, ports.metrics, last) if metrics else None,
            pool.submit(_client, host, ports.client, last, keys)
            if client and not metrics
            else None,
        ]
    hung = False
    for answer in filter(None, answers):
        try:
            if status := answer.result():
                return status
        except AgentError:
            hung = True
    return _down(last, "it takes connections, and does not answer") if hung else None


def _knock(host: str, port: int) -> bool | None:
    try:
        socket.create_connection((host, port), _CONNECT).close()
    except OSError as error:
        return False if isinstance(error, ConnectionRefusedError) else None
    return True


def _down(last: Status, why: str) -> Status:
    return Status(last.name, 0, "down", f"down: {why}", version=last.version, silent=(last.name,))


def _get(host: str, port: int, path: str) -> tuple[bool, bytes]:
    with contextlib.closing(Client(timeout=_ANSWER, proxies=False)) as client:
        reply = client.request("GET", url(host, port, "http") + path)
    return reply.status == 200, reply.body


def _agent(host: str, port: int) -> Status | None:
    started, document = _get(host, port, "/status")
    if not started:
        return None
    status = documents.load(Status, document)
    if status.heartbeat - status.time > OVERDUE and status.serving:
        return None  # Its loop hangs, so etcd must speak for itself.
    # Only this asks etcd afresh.
    if status.serving and not _get(host, port, "/health")[0]:
        said = "waiting: its etcd has just stopped serving"
        status = replace(status, serving=False, leader=False, state="waiting", sentence=said)
    return status


def _metrics(host: str, port: int, last: Status) -> Status:
    """For when its agent is silent, so nothing that the agent last said is shown as new."""
    text = _get(host, port, "/metrics")[1].decode(errors="replace")
    ids = re.findall(r'^etcd_server_id\{server_id="([0-9a-f]+)"', text, re.MULTILINE)
    voter = "\netcd_server_is_learner 1" not in text
    own = _from_etcd(last, voter and _get(host, port, "/health?exclude=NOSPACE")[0])
    return replace(
        own,
        sentence=f"{own.sentence}, and its agent does not answer",
        silent=(last.name,),
        member_id=int(ids[0], 16) if ids else 0,
        leader=own.serving and "\netcd_server_is_leader 1" in text,
    )


def _client(host: str, port: int, last: Status, keys: Keys) -> Status | None:
    context = keys()
    if context is None:
        return None
    with contextlib.closing(Etcd(host, port, context, _ANSWER)) as etcd:
        told = etcd.status()
        own = _from_etcd(last, not told.learner and etcd.has_quorum(timeout=_ANSWER))
    return replace(
        own,
        member_id=told.member_id,
        leader=own.serving and told.leader == told.member_id,
        revision=told.revision,
        db_size=told.db_size,
        db_in_use=told.db_in_use,
        alarms=tuple(sorted({alarm for _, alarm in told.alarms})),
    )


def _from_etcd(last: Status, serving: bool) -> Status:
    state, said = ("serving", "etcd answers") if serving else ("waiting", "etcd has no quorum")
    own = Status(last.name, 0, state, f"{state}: {said}", serving=serving)
    return replace(own, version=last.version, machine_id=last.machine_id, alarms=last.alarms)
