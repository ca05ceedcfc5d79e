"""Calling the webhook and the heartbeat. Their URLs are secrets, so no error quotes them."""

from __future__ import annotations

import contextlib
import json
from dataclasses import asdict
from pathlib import Path

from etcd_bootstrap.agent.instructions import InstructionSource
from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.notifying import Message, Told
from etcd_bootstrap.formats.settings import Keys
from etcd_bootstrap.host import files
from etcd_bootstrap.net import http
from etcd_bootstrap.net.retry import Transient
from etcd_bootstrap.rules.model import jobs
from etcd_bootstrap.rules.model.view import View


class Receivers:
    def __init__(self, source: InstructionSource, home: Path) -> None:
        self._source, self._file = source, home / "told.json"

    def notify(self, duty: jobs.Notify, view: View) -> Message:
        _call("POST", self._keys.webhook, view, json.dumps(asdict(duty.message)).encode())
        return duty.message

    def heartbeat(self, _: jobs.CallHeartbeat, view: View) -> None:
        _call("GET", self._keys.heartbeat, view)

    def keep(self, duty: jobs.KeepTold, _: View) -> None:
        files.write(self._file, documents.dump(duty.told))

    def kept(self) -> Told:
        with contextlib.suppress(OSError):
            return documents.load_or_none(Told, self._file.read_bytes()) or Told()
        return Told()

    @property
    def _keys(self) -> Keys:
        assert self._source.latest
        return self._source.latest.keys


def _call(method: str, url: str, view: View, body: bytes | None = None) -> None:
    if not url:
        raise PlatformError("this machine's keys do not have its URL yet")
    headers = {
        "User-Agent": "pulumi-etcd",
        **({"Content-Type": "application/json"} if body else {}),
    }
    client = http.Client(timeout=view.timeouts.notify / 3, needed=False)
    try:
        with contextlib.closing(client), client.stream(method, url, headers, body) as reply:
            status = reply.status
    except Transient:
        raise PlatformError("it does not answer") from None
    except PlatformError:
        raise PlatformError("its certificate is not trusted") from None
    if not 200 <= status < 300:
        raise PlatformError(f"it answers with the HTTP status {status}")
