"""A client that keeps a short lease alive, as a lock's holder does."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from bench.side import Member, pki
from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.net.grpc.channel import Channel
from etcd_bootstrap.net.grpc.protobuf import Table, decode, encode

_ID, _SECONDS = 4711, 10
_REPLY: Table = {"TTL": (3, int)}


@contextlib.contextmanager
def kept_alive(members: Sequence[Member]) -> Iterator[list[int]]:
    """Renew a lease every third of its life. At the end, the list has its ID if it has expired."""
    context, stopped = pki().context("app"), threading.Event()
    ended: list[int] = []
    channels = itertools.cycle(
        [Channel(m.machine.host, m.machine.ports.client, context) for m in members]
    )

    def renew() -> int:
        request = encode({"ID": (1, int)}, {"ID": _ID})
        while True:
            with contextlib.suppress(EtcdError):
                reply = next(channels).call("/etcdserverpb.Lease/LeaseKeepAlive", request, 2, [])
                return int(decode(_REPLY, reply).TTL)
            stopped.wait(0.1)

    def keep() -> None:
        while not stopped.wait(_SECONDS / 3):
            renew()

    members[0].client.call("Lease/LeaseGrant", {"TTL": _SECONDS, "ID": _ID})
    with ThreadPoolExecutor(1) as thread:
        keeping = thread.submit(keep)
        try:
            yield ended
        finally:
            stopped.set()
        keeping.result()
    if renew() <= 0:
        ended.append(_ID)
