"""A site that cannot have the cluster is named by `doctor`, and ends `up` with the cause."""

import time

import pytest

from tests.lab import first_up
from tests.lab.network import SERVICES
from tests.lab.vsphere import stores
from tests.lab.vsphere.test_cluster import site, stable
from tests.support.aws import gateway, moto
from tests.support.vcenter import simulator

__all__ = ["site"]
pytestmark = [pytest.mark.long, pytest.mark.timeout(2700)]


@pytest.fixture
def args(site):
    """The operator's computer reaches the bucket through a proxy, as the lab is closed."""
    given = {**site.args, **stable(site)}
    proxy = site.cleanup.enter_context(stores.proxy(site.lab, given["store"]["endpoint"]))
    with open(site.stack.env["SSL_CERT_FILE"], "a") as trusted:
        trusted.write(site.lab.mirror.authority.cert)
    site.stack.env |= {"HTTPS_PROXY": proxy, "https_proxy": proxy, "no_proxy": "127.0.0.1"}
    return given


def test_a_pool_without_the_memory_is_named_and_ends_up(site, args):
    args |= {"size": 1, "memory": "4096GiB"}
    assert list(first_up.doctor(site.stack, args)) == ["memory"]
    assert "memory resources" in first_up.refusal(site.stack, args)


def test_a_key_that_the_bucket_refuses_is_named_and_ends_up(site, args):
    args |= {"size": 1, "store": {**args["store"], "secret_access_key": "wrong"}}
    assert list(first_up.doctor(site.stack, args)) == ["store"]
    start = time.monotonic()
    assert "SignatureDoesNotMatch" in first_up.refusal(site.stack, args)
    print(f"up ended after {time.monotonic() - start:.0f} s")


def test_a_missing_route_ends_up_though_doctor_cannot_see_it(site, args):
    port = args["store"]["endpoint"].rpartition(":")[2]
    drop = f"ip saddr 10.0.0.11 tcp dport {port} drop"
    site.lab.network.filter(f"chain out {{\ntype filter hook input priority 0\n{drop}\n}}\n")
    assert first_up.doctor(site.stack, args | {"size": 1}) == {}
    start = time.monotonic()
    assert f"main-0: this machine has no route to {SERVICES}" in first_up.refusal(
        site.stack, args | {"size": 1}
    )
    print(f"up ended after {time.monotonic() - start:.0f} s")


def test_make_accept_passes_and_leaves_nothing(site, args):
    site.stack.env["VSPHERE_PASSWORD"] = simulator.PASSWORD
    first_up.accept(site.stack, "vsphere", args, [simulator.PASSWORD, gateway.SECRET])
    assert site.hypervisor.vms() == {}
    assert [one.name for one in site.vcenter.datacenter.vmFolder.childEntity] == ["debian-1"]
    assert (
        moto.shared().client("s3").list_objects_v2(Bucket=args["store"]["bucket"])["KeyCount"] == 0
    )
