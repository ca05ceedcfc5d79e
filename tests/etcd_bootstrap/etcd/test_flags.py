import re
from pathlib import Path

import pytest

from etcd_bootstrap.etcd import flags
from etcd_bootstrap.etcd.tls import TlsFiles
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.settings import EtcdConfig


def rendered(version="3.5.30", chosen=None, listen=("0.0.0.0",), client_url="", **more):
    arguments = flags.arguments(
        config=EtcdConfig(version, chosen or {}, client_url),
        me=Machine("main-0", "main-0.example"),
        listen=listen,
        data_dir=Path("/data"),
        tls=TlsFiles(Path("/tls")),
        peer_name="peer",
        initial_cluster="main-0=https://main-0.example:2380",
        token="token",
        new=False,
        **more,
    )
    return dict(argument[2:].split("=", 1) for argument in arguments)


@pytest.mark.parametrize("version", ["3.4.22", "3.5.6", "3.6.0", "3.7.1"])
def test_a_member_compares_its_data_with_its_peers_before_it_starts(version):
    assert re.search(
        "initial-corrupt-check': 'true|InitialCorruptCheck=true", str(rendered(version))
    )


def test_members_that_start_together_do_not_wait_to_compare_their_data():
    assert rendered(check_at_start=False)["experimental-initial-corrupt-check"] == "false"
    assert "InitialCorruptCheck=false" in rendered("3.7.1", check_at_start=False)["feature-gates"]


def test_users_override_defaults_and_never_what_the_agent_owns():
    line = rendered(chosen={"pre-vote": "false", "force-new-cluster": "true", "name": "other"})
    assert (line["pre-vote"], line["name"]) == ("false", "main-0")
    assert "force-new-cluster" not in line


def test_a_users_feature_gates_join_the_defaults():
    line = rendered("3.6.5", {"feature-gates": "CompactHashCheck=true"})
    assert line["feature-gates"] == "CompactHashCheck=true,InitialCorruptCheck=true"


def test_a_setting_is_never_given_under_two_names():
    line = rendered("3.6.5", {"experimental-initial-corrupt-check": "false"})
    assert "feature-gates" not in line


@pytest.mark.parametrize("version", ["3.4.22", "3.5.6", "3.6.0", "3.7.1"])
def test_etcd_is_not_told_to_hash_on_several_members_at_once(version):
    assert not re.search("(?i)check-time|compact-?hash", str(rendered(version)))


def test_the_agent_can_always_reach_etcd_on_loopback():
    assert rendered()["listen-client-urls"] == "https://0.0.0.0:2379"
    narrow = rendered(listen=["fd00::1"])
    assert narrow["listen-client-urls"] == "https://[fd00::1]:2379,https://127.0.0.1:2379"


def test_an_outside_name_is_what_members_advertise():
    assert rendered()["advertise-client-urls"] == "https://main-0.example:2379"
    assert rendered(client_url="https://lb:2379")["advertise-client-urls"] == "https://lb:2379"
