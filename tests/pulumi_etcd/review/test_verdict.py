import pytest

from pulumi_etcd.review.comment import review
from pulumi_etcd.review.verdict import Impact, read_steps, verdicts

CLUSTER = "urn:pulumi:prod::app::pulumi-etcd:aws:EtcdCluster::main"
OURS = "pulumi-python:dynamic/etcd:"
VOLUME = "aws:ebs/volume:Volume"
VM = "vsphere:index/virtualMachine:VirtualMachine"
JOINING, FINISHING = {"adopt": "join"}, {"adopt": "finish"}


def step(op, type_, name="main", old=None, new=None, parent=CLUSTER):
    urn = f"urn:pulumi:prod::app::{type_}::{name}"
    states = {"oldState": (old, "create"), "newState": (new, "delete")}
    return {"op": op, "urn": urn} | {
        key: {"parent": parent, "inputs": inputs or {}}
        for key, (inputs, absent) in states.items()
        if op != absent
    }


def change(key, old, new):
    return step("update", f"{OURS}Change", "main-change", {key: old}, {key: new})


def trust(old, new):
    listed = ([{"name": name} for name in names] for names in (old, new))
    return step("same", f"{OURS}Renewal", "main", *({"ca": cas, "peer_ca": cas} for cas in listed))


def preview(*steps, op="same"):
    return {"steps": [step(op, "pulumi-etcd:aws:EtcdCluster", parent=""), *steps]}


@pytest.mark.parametrize(
    ("steps", "impact"),
    [
        ([step("update", VOLUME, "main-0"), change("settings", "a", "b")], Impact.NOTHING),
        ([step("delete", VOLUME, "unrelated", parent="")], Impact.NOTHING),
        ([trust("ab", "ba")], Impact.NOTHING),
        ([trust("ba", "b"), step("delete", "tls:index/x:PrivateKey", "main-ca-a")], Impact.RESTART),
        ([change("etcd", "a", "b")], Impact.RESTART),
        ([step("update", VM, "main-0", {"memory": 1}, {"memory": 2})], Impact.RESTART),
        ([change("template", "a", "b")], Impact.REPLACEMENT),
        ([step("delete-replaced", VM, "main-0")], Impact.REPLACEMENT),
        ([step("update", f"{OURS}Guard", "main", JOINING, FINISHING)], Impact.FINISH),
        ([step("same", f"{OURS}Guard", "main", FINISHING, FINISHING)], Impact.NOTHING),
        ([change("size", 5, 3), step("delete", VOLUME, "main-4")], Impact.RESIZE),
        ([change("size", 5, 3), step("delete", VOLUME, "main-2")], Impact.LOSS),
        ([step("create-replacement", "gcp:compute/disk:Disk", "main-0")], Impact.LOSS),
        ([step("delete", "aws:s3/bucket:Bucket", "main-etcd")], Impact.LOSS),
        ([step("replace", "aws:autoscaling/group:Group", "main-group")], Impact.LOSS),
        ([step("replace", "tls:index/x:PrivateKey", "main-ca-a")], Impact.LOSS),
    ],
)
def test_the_verdict_is_the_worst_that_any_step_means(steps, impact):
    assert [verdict.impact for verdict in verdicts(read_steps(preview(*steps)))] == [impact]
    assert review("prod", preview(*steps), True).passed == (impact is not Impact.LOSS)


def test_a_preview_that_failed_is_never_called_harmless():
    result = review("prod", preview(), False)
    assert not result.passed and "failed" in result.markdown and "nothing" not in result.markdown


def test_the_comment_shows_no_value_or_message_and_stays_short():
    steps = [step("update", "a:b:C", f"x|`{i}", {"k": "hunter2"}, {"k": "b"}) for i in range(5000)]
    document = preview(*steps) | {"diagnostics": [{"severity": "error", "message": "hunter2"}]}
    for succeeded in (True, False):
        text = review("prod", document, succeeded).markdown
        assert "hunter2" not in text and "x|" not in text and len(text) < 20_000
