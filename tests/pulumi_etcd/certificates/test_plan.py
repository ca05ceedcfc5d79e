import pytest

from pulumi_etcd.arguments.reader import ArgumentError, Reader
from pulumi_etcd.arguments.tls import Tls
from pulumi_etcd.certificates.plan import Plan, split_hosts

PAIR = {"cert": "cert", "key": "key"}
THEIRS = {"name": "corp", "cert": "cert"}


def planned(clients=("app",), **tls):
    members = {"main-0": ["a.example.com", "10.0.0.1"], "main-1": ["b.example.com"]}
    read = Tls(Reader("X", {"tls": tls}, None))
    return Plan("main", read, members, clients, ["lb.example.com"])


def test_servers_have_every_name_and_peers_only_their_own():
    made = planned(server_names=["*.Example.ORG."])
    assert split_hosts(made.servers["main-0"].hosts) == (
        ["a.example.com", "lb.example.com", "*.example.org", "localhost"],
        ["10.0.0.1", "127.0.0.1"],
    )
    assert made.peers["main-1"].hosts == ("b.example.com",)


def test_no_client_or_server_certificate_passes_as_a_peer():
    made = planned()
    assert {leaf.name for leaf in made.leaves if leaf.common_name == made.peer_name} == {
        "peer-main-0",
        "peer-main-1",
    }
    assert made.clients["app"].usages == made.admin.usages == ("client_auth",)
    assert made.admin.common_name == "root"


def test_the_first_of_each_list_issues():
    made = planned(ca=["new", "old"], peer_ca=["peers", "old"])
    assert {(leaf.name[:4], leaf.issuer) for leaf in made.leaves} == {
        *((kind, "new") for kind in ("serv", "admi", "clie")),
        ("peer", "peers"),
    }
    assert list(made.tls.authorities) == ["new", "old", "peers"]


def test_issued_certificates_need_no_cas_key_and_a_members_own_comes_first():
    own = {"cert": "own", "key": "key"}
    issued = dict.fromkeys(["server", "peer", "admin", "client-app"], PAIR) | {"peer-main-1": own}
    made = planned(ca=[THEIRS], issued=issued, peer_name="peers")
    assert [leaf.issued for leaf in made.peers.values()] == [PAIR, own]
    assert all(leaf.issued for leaf in made.leaves)


def test_leaves_are_renewed_with_a_third_of_their_life_left():
    tls = planned(validity="90d").tls
    assert (tls.validity_hours, tls.renew_after) == (90 * 24, 60 * 86400)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"ca": []}, "tls.ca is empty"),
        ({"ca": ["a", "a"]}, r'tls.ca\[1\].name repeats "a"'),
        ({"ca": [{"cert": "c"}]}, r"tls.ca\[0\].name is required"),
        ({"ca": [{"name": "a", "key": "k"}]}, "cert is required"),
        ({"ca": ["corp"], "peer_ca": [THEIRS]}, "by its name alone"),
        ({"ca": [THEIRS]}, "no key with which to issue 'server-main-0'"),
        ({"issued": {"peer": PAIR}}, "any client could act as a peer"),
        ({"issued": {"admin": {"cert": "c"}}}, "tls.issued.admin.key is required"),
        ({"issued": {"client-gone": PAIR}}, "matches no member or client"),
        ({"validity": "30d", "renew_before": "30d"}, "would renew on every"),
        ({"validity": "20y"}, "would outlast the CA"),
        ({"validity": 365}, "must be a duration with a unit"),
        ({"server_names": ["https://a.example.com"]}, "no scheme or port"),
        ({"clients": ["main-peer"]}, "the members themselves use"),
    ],
)
def test_a_mistake_is_refused_by_name(args, message):
    with pytest.raises(ArgumentError, match=message):
        planned(**args)
