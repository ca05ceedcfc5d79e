"""`changes` says what a watcher of the live cluster saw, and which client did each thing."""

import base64
import contextlib
import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from etcd_bootstrap.formats.settings import Grant
from tests.pulumi_etcd.cli.any_change import rivals
from tests.support.accidents import shipped
from tests.support.cluster import QUICK, SHIPPED, Cluster

SEEDS = range(*map(int, os.environ.get("TEST_SEEDS", "2").split()))
NAMES = "a", "b", "c"
RIGHTS = (*(Grant(name, write=("",)) for name in NAMES[:2]), Grant("c", ("",), ("k/1", "lease/")))


def exactly(line, name):
    encoded = line.get(f"{name}_base64")
    return base64.b64decode(encoded) if encoded else line[name] and line[name].encode()


def as_event(line):
    key, old, new = (exactly(line, name) for name in ("key", "old_value", "value"))
    return line["revision"], line["type"], key, *(b"" if v == "" else v for v in (old, new))


def between_rounds(cluster, root, rng):
    """A call that a change of leader interrupts may or may not count, so none is under way."""
    root.compact(root.status().revision - rng.randrange(3))
    if rng.random() < 0.4:
        cluster.back_up()
    if rng.random() < 0.6:
        heir = rng.choice(cluster.followers)
        with cluster.leader.client() as leader:
            leader.move_leader(heir.status.member_id)
        cluster.until(lambda: cluster.leader is heir)


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.long] * (n != 1)) for n in SEEDS]
)
def test_changes_equals_a_watch_with_the_right_client_for_each(cli, tmp_path, seed):
    rng, auth = random.Random(seed), RIGHTS if seed % 2 else None
    with (
        Cluster(tmp_path, backups=SHIPPED, timeouts=QUICK, auth=auth) as cluster,
        cluster.form().nodes[0].client() as root,
        contextlib.ExitStack() as stack,
        ThreadPoolExecutor() as pool,
    ):
        start, began = root.put("the start", b"") + 1, time.time()
        watched = rivals.watch(root, start)
        clients = [
            rivals.Rival(name, stack.enter_context(node.client(name)), random.Random(rng.random()))
            for name, node in zip(NAMES, cluster.nodes, strict=True)
        ]
        for _ in range(4):
            list(pool.map(lambda client: [client.act() for _ in range(50)], clients))
            marker = root.put("a pause", b"")
            cluster.until(lambda: watched and watched[-1][0] >= marker)  # noqa: B023
            between_rounds(cluster, root, rng)
        cluster.until(lambda: not root.get_prefix("lease/"))
        end = root.put("the end", b"")
        cluster.until(lambda: watched[-1][0] == end)
        shipped(cluster, end)
        ended = time.time()

    def changes(*flags):
        ran = cli("changes", "--store", cluster.store.path.as_uri(), "--json", *flags)
        assert "!" not in ran.err
        return list(map(json.loads, ran.out.splitlines()))

    lines = changes("--since", start, "--values")
    assert list(map(as_event, lines)) == watched
    authors = {revision: client.name for client in clients for revision in client.made}
    authors |= {revision: "root" for revision, _, key, *_ in watched if b" " in key}
    assert [line["client"] for line in lines] == [authors.get(line["revision"]) for line in lines]
    assert {line["client"] for line in lines} == {*NAMES, "root", None}
    times = [line["time"] for line in lines]
    assert times == sorted(times) and began < times[0] and times[-1] < ended + 1

    since, until = sorted(rng.sample(range(start, end), 2))
    flags = "--since", since, "--until", until, "--by", "a", "--prefix=lease/", "--key=k/2"
    chosen = [
        line
        for line in lines
        if since <= line["revision"] <= until and line["client"] == "a"
        if line["key"] == "k/2" or line["key"].startswith("lease/")
    ]
    assert changes(*flags, "--values") == chosen
