"""Accidents to a member's disk, as they have happened in the field."""

import contextlib
import os
import re
import shutil
import signal
from pathlib import Path

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.agreement import Counters
from etcd_bootstrap.formats.store_keys import COUNTERS
from tests.support.waiting import wait_for

_INDEX = re.compile(rb"(?<=consistent_index)\0.{7}", re.DOTALL)


@contextlib.contextmanager
def shut_down(node):
    """Its database, whole, with the machine off. The machine then starts again."""
    node.kill_agent()
    node.stop_etcd()
    yield node.disk / "etcd/member/snap/db"
    node.start()


def write(cluster, keys, value=b"x"):
    """Returns once every member that serves has applied them."""
    with cluster.leader.client() as client:
        for key in keys:
            client.put(key, value)
    for node in cluster.nodes:
        with node.client() as client:
            assert not node.status.serving or client.has_quorum()


def drop_writes(cluster, node, keys):
    """Write the keys, and leave the member with a database that lacks them and says it has them."""
    with shut_down(node) as database:
        older = database.read_bytes()
    cluster.settle()
    write(cluster, keys)
    with shut_down(node) as database:
        index = max(_INDEX.findall(database.read_bytes()))
        database.write_bytes(_INDEX.sub(lambda _: index, older))


def flip_bit(database, value):
    data = database.read_bytes()
    assert value in data
    database.write_bytes(data.replace(value, value[:-1] + bytes([value[-1] ^ 1])))


def flip_bit_in_use(node, value):
    """Under a running etcd, which maps the file."""
    database, pid = node.disk / "etcd/member/snap/db", node.etcd_pid

    def flip():
        os.kill(pid, signal.SIGSTOP)  # Or the page may have moved between the look and the write.
        wait_for(lambda: "\nState:\tT" in Path(f"/proc/{pid}/status").read_text())
        with open(database, "r+b") as file:
            places = [found.end() - 1 for found in re.finditer(value, file.read())]
            for place in places:
                os.pwrite(file.fileno(), bytes([value[-1] ^ 1]), place)
        os.kill(pid, signal.SIGCONT)
        # An open transaction may write its own, sound copy of the page. A snapshot commits it.
        with node.client() as client:
            list(client.snapshot())
        return places

    wait_for(flip)
    wait_for(lambda: not flip())


def snapshot(node):
    with shut_down(node):
        shutil.copytree(node.disk, node.disk.with_name("snapshot"))


def roll_back(node):
    """With the machine off."""
    shutil.rmtree(node.disk)
    node.disk.with_name("snapshot").rename(node.disk)


def outgrow_snapshots(cluster, nodes):
    """Until the store knows that these disks are past their snapshots."""

    def counters(data):
        return documents.load(Counters, data).counters

    for node in nodes:
        file = node.disk.with_name("snapshot") / "etcd/member/mark.json"
        key = str(node.status.member_id)
        then = counters(file.read_bytes())[key] if file.exists() else 0

        def known(key=key, then=then):
            stored = cluster.store.read(COUNTERS)
            return stored and counters(stored.data).get(key, 0) > then

        cluster.until(known)
