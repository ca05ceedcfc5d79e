"""A project that cannot have the cluster is named by `doctor`, and ends `up` with the cause."""

import time

import pytest

from tests.lab import first_up
from tests.lab.gcp.cloud import Cloud
from tests.support.gcp import compute, groups, project
from tests.support.gcp.compute import HOME
from tests.support.gcp.simulator import Simulator
from tests.support.gcp.stack import gcp_stack
from tests.support.gcp.world import REGION

pytestmark = [pytest.mark.long, pytest.mark.timeout(2700)]


@pytest.fixture
def simulator(lab):
    with Simulator() as simulator, Cloud(lab, simulator):
        yield simulator


def quota(simulator):
    simulator.cpus = 0
    return {}, "quotas", "Quota 'N2_CPUS' exceeded"


def route(simulator):
    network = compute.add(simulator, f"{HOME}/global/networks", {"name": "theirs"})
    fields = {"name": "closed", "network": network["selfLink"], "ipCidrRange": "10.42.0.0/20"}
    compute.add(simulator, f"{HOME}/regions/{REGION}/subnetworks", fields)
    args = {"subnetwork": f"{HOME}/regions/{REGION}/subnetworks/closed"}
    return args, "routes", "this machine has no route to"


def key(simulator):
    project.add_key(simulator, users=("gs-project-accounts", "gcp-sa-secretmanager"))
    return {"kms_key": project.KEY}, "disk key", "useToEncrypt' denied"


@pytest.mark.parametrize("trouble", [quota, route, key])
def test_doctor_names_it_and_up_ends_with_it(simulator, tmp_path, monkeypatch, trouble):
    stack, launches, create = gcp_stack(tmp_path, simulator), [], groups._create
    monkeypatch.setattr(
        groups, "_create", lambda *a: (launches.append(time.monotonic()), create(*a))
    )
    args, check, cause = trouble(simulator)
    args, before = {**args, "size": 1}, set(simulator.resources)
    assert list(first_up.doctor(stack, args)) == [check]
    assert set(simulator.resources) == before
    assert cause in first_up.refusal(stack, args)
    print(f"up ended {time.monotonic() - launches[0]:.0f} s after the first launch")


def test_doctor_names_an_api_that_is_off(simulator, tmp_path):
    simulator.disabled_services = {"dns.googleapis.com"}
    failed = first_up.doctor(gcp_stack(tmp_path, simulator), {})
    assert failed == {"APIs": "some are off: run `gcloud services enable dns.googleapis.com`"}


def test_make_accept_passes_and_leaves_nothing(simulator, tmp_path):
    first_up.accept(gcp_stack(tmp_path, simulator), "gcp", {})
    assert [
        p for p in simulator.resources if "/operations/" not in p and "/changes/" not in p
    ] == []
    assert not simulator.objects
