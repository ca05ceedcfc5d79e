import time

import pytest

from etcd_bootstrap.errors import Conflict
from etcd_bootstrap.net.aws import Rejected, Session
from etcd_bootstrap.net.sigv4 import Credentials
from etcd_bootstrap.stores.s3 import S3Store
from tests.support.aws.gateway import SECRET
from tests.support.aws.moto import REGION

KEY = Credentials("static", SECRET)


def open_store(aws):
    return S3Store(f"s3://{aws.account.bucket}?region={REGION}", lambda: KEY)


@pytest.mark.parametrize("ahead", [7200, -7200])
def test_a_store_whose_clock_differs_from_ours_is_used_all_the_same(aws, ahead):
    aws.gateway.clock = lambda: time.time() + ahead
    store = open_store(aws)
    store.swap("record.json", b"one", None)
    assert store.now() == pytest.approx(time.time() + ahead, abs=2)
    assert b"".join(open_store(aws).download("record.json")) == b"one"
    with pytest.raises(Conflict):
        open_store(aws).swap("record.json", b"two", None)

    aws.gateway.clock = time.time
    assert store.read("record.json").data == b"one"


@pytest.mark.parametrize("ahead", [7200, -7200])
@pytest.mark.parametrize("action", ["ec2:DescribeVpcs", "autoscaling:DescribeAutoScalingGroups"])
def test_correcting_the_clock_costs_no_attempt(aws, action, ahead):
    Session(REGION, lambda: KEY).query(action, {})  # moto is slow to load a service.
    aws.gateway.calls.clear()
    aws.gateway.clock = lambda: time.time() + ahead
    Session(REGION, lambda: KEY).query(action, {}, attempts=1)
    assert aws.gateway.calls == [action]


def test_a_wrong_secret_is_not_taken_for_a_wrong_clock(aws):
    session = Session(REGION, lambda: Credentials("static", "wrong"))
    with pytest.raises(Rejected, match="SignatureDoesNotMatch"):
        session.query("ec2:DescribeVpcs", {})
    assert session.corrected_clock.now() is None
