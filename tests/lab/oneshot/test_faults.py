"""Each fault of sky-uk's tool, shown gone. tests/etcd_bootstrap/rules has the finer cases."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from etcd_bootstrap.etcd.client import Client
from etcd_bootstrap.oneshot.cluster import LOCK
from tests.lab.network import SERVICES
from tests.support.waiting import wait_for


def member_ids(node):
    return {member.id for member in node.call(Client.members)}


def test_a_peer_that_times_out_founds_nothing_and_the_file_stays_as_it_was(lab, fleet_on):
    me, silent, _ = fleet_on("gcp").add(3)
    me.file.parent.mkdir()
    me.file.write_text("ETCD_NAME=before\n")
    lab.network.partition([me.host], [silent.host])
    me.gives_up("etcd-2 may have a cluster: 10.0.0.12:2380 does not answer (timed out)")
    assert me.file.read_text() == "ETCD_NAME=before\n"


@pytest.mark.long
def test_silent_peers_do_not_use_up_the_time_of_one_that_answers(lab, fleet_on):
    fleet = fleet_on("gcp")
    silent = fleet.add(4)
    fleet.nodes.clear()
    fleet.start_by_hand()
    (joiner,) = fleet.add()
    lab.network.partition([joiner.host], [node.host for node in silent])
    joiner.boot()
    fleet.await_members()


@pytest.mark.long
def test_early_machines_wait_for_the_group_to_reach_its_size(fleet_on):
    fleet = fleet_on("gcp")
    (first,) = fleet.add()
    first.gives_up("lists 1 of 3 machines", "--expected-size=3")
    with ThreadPoolExecutor() as pool:
        booting = [pool.submit(first.boot, "--expected-size=3")]
        for _ in range(2):
            calls = len(fleet.provider.gcp.calls)
            wait_for(lambda calls=calls: len(fleet.provider.gcp.calls) > calls + 2)
            assert not first.file.exists()
            booting.append(pool.submit(fleet.add()[0].boot, "--expected-size=3"))
        for boot in booting:
            boot.result()
    fleet.await_members()


def test_a_group_says_its_own_size(fleet_on):
    fleet = fleet_on("asg")
    me, _ = fleet.add(2)
    fleet.provider.gateway.edit = lambda body: body.replace(b"Capacity>2<", b"Capacity>3<")
    me.gives_up("lists 2 of 3 machines")


@pytest.mark.long
def test_a_member_with_a_new_address_keeps_its_data_and_its_id(fleet_on):
    fleet = fleet_on("gcp")
    old, survivor, _ = fleet.start_by_hand()
    before = member_ids(survivor)
    fleet.terminate(old)
    (new,) = fleet.add()
    old.data.rename(new.data)
    new.boot()
    assert set(fleet.await_members().values()) == before
    assert (new.url(2380),) in [member.peer_urls for member in survivor.call(Client.members)]


@pytest.mark.long
def test_a_member_that_one_listing_leaves_out_is_not_removed(fleet_on):
    fleet = fleet_on("gcp")
    survivor, _, rebooting = fleet.start_by_hand()
    before, gcp = member_ids(survivor), fleet.provider.gcp
    (joiner,) = fleet.add()
    rebooting.stop()
    wait_for(lambda: survivor.call(Client.has_quorum))
    fleet.provider.remove(rebooting.name)
    gcp.page_size, calls = 10, len(gcp.calls)
    with ThreadPoolExecutor() as pool:
        joining = pool.submit(joiner.bootstrap, "--wait=15", status=1)
        wait_for(lambda: len(gcp.calls) > calls)
        fleet.provider.add(rebooting.name, rebooting.address)
        said = joining.result().stderr
    assert "making sure that etcd-3" in said
    assert "would cost the quorum; not serving: etcd-3" in said.splitlines()[-1]
    assert member_ids(survivor) == before


@pytest.mark.long
def test_members_are_added_under_a_lock_and_one_at_a_time(fleet_on):
    fleet = fleet_on("srv")
    member, *_ = fleet.start_by_hand()
    before, (first, second) = member_ids(member), fleet.add(2)
    member.call(Client.call, "Lease/LeaseGrant", {"TTL": 600, "ID": LOCK})
    first.gives_up("another machine is changing")
    assert member_ids(member) == before
    member.call(Client.call, "Lease/LeaseRevoke", {"ID": LOCK})

    first.bootstrap()
    second.gives_up("has not started")
    first.start()
    fleet.boot([second, *fleet.add(2)])
    fleet.await_members()
    assert member.call(Client.get_prefix, "") == []


@pytest.mark.long
def test_a_bad_flag_is_found_before_any_member_is_changed(fleet_on):
    fleet = fleet_on("asg")
    fleet.provider.gateway.allowed = ["*"]
    dead, survivor, _ = fleet.start_by_hand()
    before = member_ids(survivor)
    fleet.terminate(dead)
    (successor,) = fleet.add()
    for flags, cause in {
        "-r dns --r53-zone-id=Z1": "The --dns-hostname flag is required",
        "-r dns --r53-zone-id=Z1 --dns-hostname=etcd": "NoSuchHostedZone",
        "-r lb --lb-target-group-name=none": "TargetGroupNotFound",
        "-r elb": "--registration-provider is 'elb'",
        "-o /none/such/file": "cannot write --output-file",
    }.items():
        assert cause in successor.bootstrap(*flags.split(), status=1).stderr
    assert member_ids(survivor) == before


@pytest.mark.long
def test_a_vm_is_not_taken_for_one_whose_name_contains_its_own(fleet_on):
    fleet = fleet_on("vmware")
    fleet.provider.add("a-etcd-1", "10.0.0.98")
    fleet.provider.add("etcd-10", "10.0.0.99")
    (me,) = fleet.add()
    me.pretend_data()
    me.bootstrap()
    assert me.variables()["ETCD_NAME"] == "etcd-1"
    assert me.variables()["ETCD_LISTEN_PEER_URLS"] == "http://10.0.0.11:2380"
    assert fleet.provider.vcenter.sessions() == []

    me.wipe()
    fleet.provider.add("etcd-2", "")
    me.gives_up("etcd-2: no address yet")


def test_a_name_from_dns_never_reaches_the_shell(lab, fleet_on):
    me, _ = fleet_on("srv").add(2)
    me.pretend_data()
    lab.dns.sources.append(lambda: {("etcd-2.etcd.test", "TXT"): ['"name=a$(id)"']})
    me.gives_up("gives the name 'a$(id)'")
    assert not me.file.exists()


@pytest.mark.parametrize("command", ["gcp", "vmware"])
def test_srv_and_tls_are_not_for_aws_alone(fleet_on, command):
    fleet = fleet_on("srv", tls=True)
    fleet.provider.command = command
    me, _ = fleet.add(2)
    me.pretend_data()
    me.bootstrap()
    assert me.file.stat().st_mode & 0o777 == 0o644
    assert me.file.read_text() == (
        "ETCD_INITIAL_CLUSTER_STATE=existing\n"
        "ETCD_INITIAL_CLUSTER="
        "etcd-1=https://etcd-1.etcd.test:2380,etcd-2=https://etcd-2.etcd.test:2380\n"
        "ETCD_NAME=etcd-1\n"
        "ETCD_INITIAL_ADVERTISE_PEER_URLS=https://etcd-1.etcd.test:2380\n"
        "ETCD_ADVERTISE_CLIENT_URLS=https://etcd-1.etcd.test:2379\n"
        "ETCD_LISTEN_PEER_URLS=https://10.0.0.11:2380\n"
        "ETCD_LISTEN_CLIENT_URLS=https://10.0.0.11:2379,https://127.0.0.1:2379\n"
        "ETCD_CLIENT_CERT_AUTH=true\n"
        f"ETCD_TRUSTED_CA_FILE={me.tls['ca']}\n"
        f"ETCD_CERT_FILE={me.tls['cert']}\n"
        f"ETCD_KEY_FILE={me.tls['key']}\n"
        "ETCD_PEER_CLIENT_CERT_AUTH=true\n"
        f"ETCD_PEER_TRUSTED_CA_FILE={me.tls['peer-ca']}\n"
        f"ETCD_PEER_CERT_FILE={me.tls['peer-cert']}\n"
        f"ETCD_PEER_KEY_FILE={me.tls['peer-key']}\n"
    )


def test_a_first_name_server_that_is_down_is_passed_over(fleet_on):
    fleet = fleet_on("srv")
    me, down = fleet.add(2)
    me.pretend_data()
    (me.folder / "resolv.conf").write_text(f"nameserver {down.address}\nnameserver {SERVICES}\n")
    me.bootstrap("--wait=0")
    assert me.variables()["ETCD_NAME"] == "etcd-1"


@pytest.mark.long
def test_the_data_outlives_a_wiped_machine_that_boots_long_before_its_peers(fleet_on):
    """The limit in the docs: peers that are stopped cannot be seen, so it founds."""
    fleet = fleet_on("srv")
    wiped, *others = fleet.start_by_hand()
    wiped.call(Client.put, "kept", b"for ever")
    for node in fleet.nodes:
        node.stop()
    wiped.wipe()
    wiped.boot()
    assert wiped.state == "new"
    fleet.boot(others)
    wait_for(lambda: all(node.call(Client.has_quorum) for node in others))
    assert not wiped.call(Client.has_quorum, 3)

    wiped.stop()
    assert "move the data directory away" in wiped.bootstrap(status=1).stderr
    wiped.wipe()
    wiped.boot()
    fleet.await_members()
    assert wiped.call(Client.get, "kept").value == b"for ever"
