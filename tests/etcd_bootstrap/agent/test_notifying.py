"""Real agents, and a webhook and a heartbeat that the test serves."""

import contextlib
import json
from dataclasses import replace

import pytest

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import NotifyPolicy
from etcd_bootstrap.host import files
from etcd_bootstrap.rules.reporting import conditions, messages
from tests.support.accidents import lose_disks, put, shipped
from tests.support.cluster import QUICK, SHIPPED, Cluster
from tests.support.receiver import Receiver


@contextlib.contextmanager
def notifying(folder, size):
    settings = {"backups": SHIPPED, "notify": NotifyPolicy(True, True, "prod")}
    # An idle agent's views must be closer together than a third of `notify`.
    timeouts = replace(QUICK, notify=6.0, checkpoint=0.5)
    with Receiver() as receiver, Cluster(folder, size, timeouts=timeouts, **settings) as cluster:
        keys = replace(cluster.pki.keys(), **receiver.urls)
        files.write(folder / "keys.json", documents.dump(keys))
        cluster.form().until(lambda: receiver.beats)
        yield cluster, receiver


@pytest.mark.unaided
def test_a_lost_member_a_restore_and_the_end_of_each_are_told_once(tmp_path):
    with notifying(tmp_path, 3) as (cluster, receiver):
        shipped(cluster, put(cluster, "a private key"))
        cluster.nodes[0].power_off()
        cluster.until(lambda: receiver.kinds)
        beats = receiver.beats
        assert receiver.messages[0]["text"] == (
            "The etcd cluster test of the stack prod is degraded: 2 of 3 members serve. "
            "Run `pulumi-etcd status -s prod -c test`."
        )
        cluster.nodes[0].start()
        cluster.until(lambda: "whole" in receiver.kinds and receiver.beats > beats)
        lose_disks(cluster.nodes)
        cluster.settle(generation=2)
        cluster.until(lambda: "restore" in receiver.kinds)
        assert receiver.kinds[:2] == ["degraded", "whole"] and receiver.kinds.count("restore") == 1
        assert {tuple(each) for each in receiver.messages} == {("text", "cluster", "kind", "time")}
        assert "private" not in json.dumps(receiver.messages)


@pytest.mark.long
@pytest.mark.unaided
def test_a_failing_receiver_harms_nothing_and_a_restart_of_the_agent_repeats_nothing(tmp_path):
    with notifying(tmp_path, 1) as (cluster, receiver):
        (node,) = cluster.nodes
        shipped(cluster, put(cluster, "kept"))
        receiver.status = 500
        lose_disks([node])
        node.says("notify.webhook fails (it answers with the HTTP status 500)")
        receiver.status = None
        node.says("notify.heartbeat fails (it does not answer)")
        cluster.settle(generation=2)
        assert not any(each.needs_action for each in conditions.of(node.status))
        receiver.status = 200
        cluster.until(lambda: "restore" in receiver.kinds and not node.status.told.unsent)

        node.kill_agent()
        heard, beats = receiver.kinds, receiver.beats
        node.start()
        cluster.until(lambda: receiver.beats > beats + 1)
        assert receiver.kinds == heard and heard.count("restore") == 1
        stored = b"".join(cluster.store.read(e.key).data for e in cluster.store.entries("status/"))
        assert "hidden" not in cluster.log and b"hidden" not in stored


def test_only_a_command_is_taken_from_the_text_of_a_failure():
    failure = "etcd panicked at `/secret/key`: run `pulumi-etcd replace main-1`, or `pulumi up`"
    assert messages.command_in(failure) == "pulumi-etcd replace main-1"
    assert messages.command_in("`pulumi-etcd restore; rm -r /`") == ""
