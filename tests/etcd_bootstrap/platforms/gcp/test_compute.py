import pytest

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.net.gcp import Api
from etcd_bootstrap.platforms.gcp.compute import Compute
from etcd_bootstrap.platforms.gcp.metadata import Metadata
from tests.support.gcp import compute
from tests.support.gcp.compute import HOME
from tests.support.gcp.world import PROJECT, ZONES, Raw

LABELS = {"environment": "prod", "role": "etcd"}
LOOP = b'{"kind": "compute#instanceList", "nextPageToken": "again"}'


@pytest.fixture
def client(gcp):
    for index, zone in enumerate(ZONES):
        compute.add_instance(gcp, f"etcd-{index}", zone, [f"10.0.0.{index}"], labels=LABELS)
    return Compute(PROJECT, Metadata().token)


@pytest.mark.parametrize("zones", [(), ZONES])
def test_a_zone_that_cannot_be_listed_fails_the_whole_listing(client, gcp, zones):
    gcp.unreachable = {ZONES[1]}
    with pytest.raises(PlatformError):
        client.machines(LABELS, zones)


def test_a_listing_is_one_call_however_many_zones_it_covers(client, gcp):
    assert len(client.machines(LABELS, ZONES)) == len(ZONES)
    assert gcp.calls == ["compute.instances.aggregatedList"]


def test_an_outage_in_another_zone_does_not_matter(client, gcp):
    gcp.unreachable = {ZONES[3]}
    assert [m.name for m in client.machines(LABELS, ZONES[:3])] == ["etcd-0", "etcd-1", "etcd-2"]


@pytest.mark.parametrize(
    "body", [b"", b"{}", LOOP, b'{"kind":"compute#instanceList","items":[{}]}']
)
def test_a_malformed_listing_is_a_failure(client, gcp, body):
    gcp.outage = Raw(200, body)
    with pytest.raises(PlatformError):
        client.machines(LABELS, ZONES)


@pytest.mark.parametrize(
    ("query", "complaint"),
    [({"filtre": "x"}, "no parameter filtre"), ({"fields": "items(adress)"}, "selects adress")],
)
def test_the_simulator_holds_requests_to_the_discovery_document(client, gcp, query, complaint):
    with pytest.raises(PlatformError, match=complaint):
        Api("compute", Metadata().token).call(
            "GET", f"compute/v1/{HOME}/zones/{ZONES[0]}/instances", query
        )
    gcp.mismatches.clear()


def test_the_simulator_holds_its_replies_to_the_discovery_document(client, gcp):
    compute.add_instance(gcp, "odd", labels=LABELS, status="DELETED")
    with pytest.raises(PlatformError, match="status cannot be 'DELETED'"):
        client.machines(LABELS)
    gcp.mismatches.clear()
