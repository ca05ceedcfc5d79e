"""The simulator carries out a call once, however often an SDK sends it."""

import contextlib

import pytest
from botocore.exceptions import ClientError

from tests.lab.aws.simulator import Simulator


def test_a_create_whose_answer_was_lost_succeeds_and_a_second_create_is_refused():
    with contextlib.closing(Simulator()) as simulator:
        ec2, group = simulator.client("ec2"), {"GroupName": "one", "Description": "one"}
        ec2.meta.events.register_first(
            "needs-retry.ec2", lambda attempts, **_: 0 if attempts == 1 else None
        )
        assert ec2.create_security_group(**group)["ResponseMetadata"]["RetryAttempts"] == 1
        with pytest.raises(ClientError, match=r"InvalidGroup\.Duplicate"):
            ec2.create_security_group(**group)
