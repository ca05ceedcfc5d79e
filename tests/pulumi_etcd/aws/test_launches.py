import email.utils
import time
from datetime import datetime, timezone

import botocore.session
import pytest
from botocore.stub import Stubber

from pulumi_etcd.aws import launches
from pulumi_etcd.resources import arrivals


@pytest.mark.parametrize("ahead", [3600, -3600])
@pytest.mark.parametrize(("age", "give_up_after"), [(10, arrivals.AT_ONCE), (3600, arrivals.NEVER)])
def test_a_failed_launch_is_as_old_as_aws_says_whatever_our_clock_does(ahead, age, give_up_after):
    at_aws = time.time() - ahead
    activity = {
        **dict.fromkeys(("ActivityId", "AutoScalingGroupName", "Cause"), "any"),
        "StartTime": datetime.fromtimestamp(at_aws - age, timezone.utc),
        "StatusCode": "Failed",
        "StatusMessage": "You have requested more vCPU capacity than your limit",
    }
    metadata = {"HTTPHeaders": {"date": email.utils.formatdate(at_aws, usegmt=True)}}
    scaling = botocore.session.Session().create_client(
        "autoscaling", "eu-west-1", aws_access_key_id="key", aws_secret_access_key="secret"
    )
    with Stubber(scaling) as stub:
        reply = {"Activities": [activity], "ResponseMetadata": metadata}
        stub.add_response("describe_scaling_activities", reply)
        assert launches._failure(scaling, "group")[1] == give_up_after
