import functools

import pytest

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import Settings
from etcd_bootstrap.net.dns import Resolver
from etcd_bootstrap.platforms.self_hosted import Secrets
from pulumi_etcd import static
from pulumi_etcd.arguments.reader import ArgumentError
from pulumi_etcd.userdata import bundle
from tests.support.declarations import assert_pinned, declare
from tests.support.name_server import NameServer
from tests.support.vcenter.mocks import LEAF, Provider

MEMBERS = {"a": "10.0.0.11", "b": "b.example.test", "c": "fd00::3"}
BUCKET = {"bucket": "backups", "access_key_id": "id", "secret_access_key": "buckets-secret"}
SHAPES = {"files": {"store": False}, "bucket": {"store": BUCKET}}
SRV = "_etcd-bootstrap._tcp.example.test"


def cluster(**args):
    return declare(lambda: static.EtcdCluster("main", args), Provider())


@functools.cache
def shape(name):
    return cluster(members=MEMBERS, **SHAPES[name])


@pytest.mark.parametrize("name", SHAPES)
def test_no_resource_is_renamed(name):
    assert_pinned([resource.path for resource in shape(name)], __file__, name)


def test_each_machine_gets_user_data_with_no_secret_and_secrets_of_its_own():
    outputs = shape("bucket").outputs
    assert outputs["endpoints"][2] == "https://[fd00::3]:2379"
    for name, files in outputs["machines"].items():
        assert f'"member":"{name}"' in files["script"] and files["script"] in files["user_data"]
        for secret in (LEAF.key.splitlines()[1], "buckets-secret"):
            assert secret in files["secrets"]
            assert secret not in files["user_data"] + outputs["settings"]
        assert documents.load(Secrets, files["secrets"]).keys.peer.key == LEAF.key


def test_a_change_of_settings_leaves_user_data_alone():
    changed = cluster(members=MEMBERS, store=False, quota="4GiB").outputs
    assert changed["settings"] != shape("files").outputs["settings"]
    assert changed["machines"] == shape("files").outputs["machines"]


def test_with_a_bucket_the_agent_is_there_before_the_settings_that_name_it():
    program = shape("bucket")
    agent, settings = program.one("Upload", "main-agent"), program.one("Upload", "main-settings")
    assert agent.path in settings.after and agent.inputs["object"] == bundle.agent().key
    assert documents.load(Settings, settings.inputs["text"]).agent == bundle.agent().sha256
    assert program.one("Gate").inputs["wait"] is False


@pytest.mark.parametrize("args", [{}, {"store": None}])
def test_no_store_is_refused_unless_the_program_says_so(args):
    with pytest.raises(ArgumentError) as refusal:
        cluster(members=MEMBERS, **args)
    assert str(refusal.value) == (
        'EtcdCluster "main": store is required: without one the cluster takes no backups, and the '
        "loss of every disk looks like a first boot. Set store.bucket or store.directory, or set "
        "store to false to accept that."
    )


def test_false_as_stack_config_spells_it_means_no_store():
    assert cluster(members=MEMBERS, store="false").outputs == shape("files").outputs
    assert shape("files").outputs["store_url"] == ""


def test_srv_records_give_the_members_and_must_be_whole(monkeypatch):
    with NameServer() as server:
        monkeypatch.setattr(Resolver, "system", server.resolver)
        with pytest.raises(ArgumentError, match=r"srv cannot be read from here: .* no SRV records"):
            cluster(srv=SRV, store=False)
        for number, name in enumerate("ab"):
            server.add_member(SRV, f"host-{name}.example.test", name, f"198.51.100.{number}")
        with pytest.raises(ArgumentError, match="srv lists a, b, and size is 3"):
            cluster(srv=SRV, store=False)
        server.add_member(SRV, "host-c.example.test", "c", "198.51.100.3")
        program = cluster(srv=SRV, store=False)
    settings = documents.load(Settings, program.outputs["settings"])
    assert (settings.srv, [m.name for m in settings.members]) == (f"{SRV}.", ["a", "b", "c"])
    assert program.outputs["endpoints"][0] == "https://host-a.example.test:2379"
    assert any("host-a.example.test" in str(r.inputs.get("dnsNames")) for r in program)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({}, "members is required"),
        ({"members": {"a": "10.0.0.1", "b": "10.0.0.2"}}, "lists 2, and a quorum needs"),
        ({"members": {**MEMBERS, "c": "10.0.0.11"}}, "each needs its own machine"),
        ({"members": {"a b": "10.0.0.1"}}, "is not a member's name"),
        ({"members": MEMBERS, "size": 5}, "size is 5, and members lists 3"),
        ({"members": MEMBERS, "srv": SRV}, "choose one"),
        ({"srv": "example.test"}, "must be an SRV name in full"),
        ({"members": MEMBERS, "wait": True}, "wait needs store.bucket"),
        ({"members": MEMBERS, "device": "sdb"}, "must be a path under /dev"),
    ],
)
def test_bad_arguments_are_refused_with_the_fix(args, message):
    with pytest.raises(ArgumentError, match=message):
        cluster(**args, store=False)
