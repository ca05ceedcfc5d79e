"""The `stable` topology, behind a load balancer, with etcd from an HTTPS mirror."""

import pytest

from tests.lab.aws import steps
from tests.lab.aws.cluster import PATIENCE, cluster_in_lab
from tests.lab.disks import GIB

pytestmark = pytest.mark.timeout(3 * PATIENCE)
CLIENT_DOMAIN = "etcd.example.test"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with cluster_in_lab(tmp_path_factory.mktemp("stable")) as cluster:
        cluster.cloud.xfs_disks = 1
        cluster.cloud.simulator.account.be_a_companys()
        cluster.up(topology="stable", registration="load_balancer", client_domain=CLIENT_DOMAIN)
        balancer = cluster.cloud.records()[cluster.outputs["load_balancer_dns_name"].lower(), "A"]
        cluster.lab.dns.set(CLIENT_DOMAIN, "A", balancer)
        yield cluster


class TestStart(steps.Start):
    pass


@pytest.mark.long
def test_a_grown_disk_grows_its_filesystem_live(cluster, writer):
    def usage(machine):
        return machine.run("findmnt", "-bno", "FSTYPE,SIZE", "/var/lib/etcd").stdout.split()

    (machine,) = (one for one in cluster.machines() if usage(one)[0] == "xfs")
    before = steps.etcd_pids(cluster)
    cluster.up(disk_size=40)
    cluster.wait(lambda: int(usage(machine)[1]) > 39 * GIB)
    assert steps.etcd_pids(cluster) == before


def test_etcdctl_finds_the_members_by_their_srv_records(cluster):
    cluster.writer().etcdctl(f"--discovery-srv={cluster.outputs['domain']}", "put", "a", "b")


@pytest.mark.long
def test_a_client_with_only_the_balancer_works_while_a_member_is_replaced(cluster):
    outsider = cluster.lab.client("outsider", "10.97.0.5")
    cluster.lab.dns.visible[outsider.address] = [CLIENT_DOMAIN]
    member = cluster.outputs["members"][0]
    with cluster.writer(outsider, cluster.outputs["endpoints"]) as writer:
        for direct in (member["client_url"], f"https://{member['address']}:2379"):
            tried = writer.etcdctl(f"--endpoints={direct}", "get", "a", check=False)
            assert tried.returncode
        front = f"--endpoints={cluster.outputs['endpoints'][0]}"
        writer.wait()
        old = cluster.leader()
        cluster.cloud.crash(old)
        writer.wait()
        writer.assert_nothing_lost()
        cluster.settle()
        # `--cluster` syncs the endpoints from the member list, as many clients do.
        assert "is healthy" in writer.etcdctl(front, "endpoint", "health", "--cluster").stdout
        writer.assert_nothing_lost()
    print(f"longest pause {writer.longest_pause:.1f} s")


class TestRunning(steps.Running):
    pass


class TestEnding(steps.Ending):
    pass
