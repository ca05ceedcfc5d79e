"""Transactions that write and have a read that fails, which etcd before 3.7 applies unevenly."""

import pytest

from etcd_bootstrap.etcd.client import Rejected
from etcd_bootstrap.etcd.users import READ_WRITE, Permission, Users

SHAPES = ("compacted", "future", "forbidden")


def prepare(client):
    """`k` is `old`, revision 1 is compacted, and the client `app` may touch nothing but `k`."""
    client.compact(client.put("k", b"old"))
    users = Users(client)
    for name in ("root", "app"):
        users.add(name), users.add_role(name), users.give(name, name)
    users.permit("app", Permission(READ_WRITE, b"k", b""))
    users.enforce(True)


def request(shape, key="k", value=b"refused"):
    read = {
        "compacted": {"key": key, "revision": 1},
        "future": {"key": key, "revision": 2**60},
        "forbidden": {"key": "secret"},
    }[shape]
    return {"success": [{"request_put": {"key": key, "value": value}}, {"request_range": read}]}


def refuse(node, shape):
    with node.client("app") as client, pytest.raises(Rejected):
        client.call("KV/Txn", request(shape))
