"""What the guard chooses while `version` is unset, against a real server of releases."""

import socket
import time
import uuid
from dataclasses import replace

import pytest

from etcd_bootstrap.etcd import checksums, install, versions
from etcd_bootstrap.formats.status import Status
from pulumi_etcd.resources.following import HOLD_VERSION
from tests.support.aws.moto import REGION, shared
from tests.support.guarded import GuardedStack
from tests.support.releases import ReleaseServer

V4, V5, V6, V7 = map(str, versions.NEWEST)


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ReleaseServer(tmp_path) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def stack(monkeypatch, server):
    for version in (V4, V5, V6, V7):
        server.publish("official", version)
    return GuardedStack(monkeypatch)


@pytest.fixture
def said(capsys):
    return lambda: capsys.readouterr().err


def made_on(stack, version, **args):
    """As an earlier release of this package leaves a cluster whose `version` is unset."""
    stack.up(version, **args)
    stack.state["requested"] = ""
    del stack.state["checksums"]
    stack.settle()


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({}, V7),
        ({"v2_api": True}, V5),
        ({"etcd_settings": {"experimental-corrupt-check-time": "1h"}}, V6),
        ({"etcd_settings": {"debug": True}}, V4),
        ({"at_hand": ["3.4.23", "3.5.16", "3.6.14"]}, "3.6.14"),
        ({"at_hand": ["3.4.23"]}, V7),
        ({"at_hand": ["3.6.14"], "v2_api": True}, V5),
    ],
)
def test_a_new_cluster_gets_the_newest_that_its_settings_allow(stack, server, args, expected):
    assert stack.up(**args) == expected
    assert server.requests == []


def test_each_up_takes_one_step_and_at_the_newest_changes_nothing(stack, server, said):
    made_on(stack, "3.4.23")
    for expected in (V5, V6, V7):
        assert stack.preview()["version"] == stack.up() == expected
        assert f"to {expected}, as version is unset. To stay, set version" in said()
        stack.settle()
    server.requests.clear()
    assert stack.preview() == stack.state
    assert (said(), server.requests) == ("", [])


def test_a_patch_that_cannot_leave_its_minor_version_goes_to_the_newest_patch_first(stack):
    made_on(stack, "3.5.30")
    assert stack.up() == V5


def test_a_version_that_is_set_stays_and_once_unset_follows(stack):
    stack.up("3.6.14")
    stack.settle()
    assert stack.up("3.6.14") == "3.6.14"
    assert stack.up() == V7


def test_it_never_goes_down_to_what_this_package_or_the_state_knows(stack):
    made_on(stack, "3.6.14")
    stack.settle("3.7.99")
    assert stack.up() == "3.7.99"


@pytest.mark.parametrize(
    ("last", "why"),
    [
        ({"serving": False, "sentence": "joining"}, "main-2 is not settled (joining)"),
        ({"current": False}, "main-2 is not settled"),
        ({"time": time.time() - 3600}, "main-2 does not answer"),
        ({"silent": ("main-1",)}, "main-1 does not answer"),
        ({"paused": True}, "the agents are paused"),
        ({"alarms": ("NOSPACE",)}, "etcd's NOSPACE alarm is on"),
        ({"disagreeing": ("main-1",)}, "the data of main-1 is in dispute"),
        ({"certificates_expire": time.time() + 3600}, "its certificates are due for renewal"),
    ],
)
def test_a_cluster_that_is_not_ready_stays_and_says_why(stack, said, last, why):
    made_on(stack, "3.6.14")
    stack.settle(**last)
    assert stack.up() == "3.6.14"
    assert f"it stays on etcd 3.6.14: {why}" in said()
    assert stack.preview() == stack.state
    stack.settle()
    assert stack.up() == V7


def test_no_step_comes_with_a_change_of_size_or_without_statuses(stack, said):
    made_on(stack, "3.6.14")
    assert stack.up(size=5) == "3.6.14"
    assert "size is 5, and the voters number 3" in said()
    stack.statuses = None
    assert stack.up() == "3.6.14"
    assert "cannot read the members' statuses" in said()


def test_the_settings_and_the_guard_limit_the_step(stack, said):
    old_flag = {"etcd_settings": {"experimental-corrupt-check-time": "1h"}}
    made_on(stack, "3.6.14")
    assert stack.up(**old_flag) == V6
    stack.settle()
    assert stack.up(**old_flag) == V6
    assert "did you mean corrupt-check-time?" in said()

    stack.state, stack.statuses = {}, []
    made_on(stack, V4, auth={"client": {"admin": True}})
    assert stack.up() == V4
    assert "while auth is on" in said()


def test_a_cluster_that_has_served_the_v2_api_leaves_3_5_only_when_told_to(stack, said):
    made_on(stack, V5, v2_api=True)
    for v2_api in (True, False, False):
        assert stack.up(v2_api=v2_api) == V5
    assert "it may hold v2 keys" in said()
    stack.up(V6)
    stack.settle()
    assert stack.up() == V7


def test_the_scheduled_renewal_takes_no_step(stack, monkeypatch):
    made_on(stack, "3.6.14")
    monkeypatch.setenv(HOLD_VERSION, "1")
    assert stack.up() == "3.6.14"
    assert stack.preview() == stack.state


def test_a_kept_version_is_warned_of(stack, said):
    made_on(stack, "3.6.14")
    stack.up(at_hand=["3.6.14"])
    told = said()
    assert "etcd#18667" in told and f"may lack two fixes that {V6} has" in told
    assert f"{V7} is not among the builds on this computer" in told


def test_local_follows_the_builds_at_hand_and_downloads_nothing(stack, server):
    made_on(stack, "3.5.33")
    for expected in ("3.6.14", "3.7.1", "3.7.1"):
        assert stack.up(at_hand=["3.5.33", "3.6.14", "3.7.1"]) == expected
        stack.settle()
    assert server.requests == []


def test_a_mirror_is_followed_once_it_holds_the_archive_that_etcd_published(stack, server, said):
    made_on(stack, "3.6.14")
    assert stack.up(mirror=server.mirror) == "3.6.14"
    assert "Add it to the mirror" in said()
    server.publish("mirror", V7, content=b"something else")
    assert stack.up(mirror=server.mirror) == "3.6.14"
    assert "Put etcd's own archive on the mirror" in said()
    published = server.publish("mirror", V7)
    assert stack.up(mirror=server.mirror) == V7
    assert stack.state["checksums"] == published


def test_a_mirror_cannot_vouch_for_itself_but_the_user_can(monkeypatch, server, said):
    made_on(stack := GuardedStack(monkeypatch), "3.6.14")
    published = server.publish("mirror", V7)
    assert stack.up(mirror=server.mirror) == "3.6.14"
    assert "a mirror's own checksums are not trusted" in said()
    assert stack.up(mirror=server.mirror, checksums=published) == V7


def test_a_mirror_must_hold_the_archive_for_each_processor_that_it_serves(stack, server, said):
    made_on(stack, "3.6.14")
    server.publish("mirror", "3.6.14", "arm64")
    server.publish("mirror", V7, "amd64")
    assert stack.up(mirror=server.mirror) == "3.6.14"
    assert f"etcd-v{V7}-linux-arm64.tar.gz" in said()


def test_a_mirror_in_s3_is_read_with_the_operators_credentials(stack, server, monkeypatch):
    moto, bucket = shared(), f"mirror-{uuid.uuid4().hex}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto.url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "operator")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "operator")
    s3 = moto.client("s3")
    s3.create_bucket(Bucket=bucket, CreateBucketConfiguration={"LocationConstraint": REGION})
    made_on(stack, "3.6.14")
    assert stack.up(mirror=f"s3://{bucket}/etcd") == "3.6.14"
    key = f"v{V7}/etcd-v{V7}-linux-amd64.tar.gz"
    archive = (server.folder / "official" / key).read_bytes()
    s3.put_object(Bucket=bucket, Key=f"etcd/{key}", Body=archive)
    assert stack.up(mirror=f"s3://{bucket}/etcd") == V7


def test_a_host_that_does_not_answer_is_asked_once(stack, monkeypatch):
    made_on(stack, "3.6.14")
    asked, get = [], install.get
    monkeypatch.setattr(install, "get", lambda url: asked.append(url) or get(url))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        mirror = f"https://127.0.0.1:{closed.getsockname()[1]}"
        assert stack.up(mirror=mirror) == "3.6.14"
    assert sum(url.startswith(f"{mirror}/") for url in asked) == 1


@pytest.mark.parametrize("unknown", ["mirror", "address"])
def test_a_preview_that_cannot_tell_shows_the_step_that_up_may_take(stack, server, said, unknown):
    made_on(stack, "3.6.14")
    assert stack.preview(mirror=server.mirror, unknown=[unknown])["version"] == V7
    assert "it may go from etcd 3.6.14" in said()


def test_a_new_cluster_takes_the_newest_that_its_mirror_holds(stack, server, said, monkeypatch):
    listed = server.publish("mirror", "3.6.14")
    monkeypatch.setattr(checksums, "of", lambda name: listed.get(name, ""))
    assert stack.preview(mirror=server.mirror)["version"] == "3.6.14"
    assert f"it starts on etcd 3.6.14: this computer cannot download etcd-v{V7}" in said()
    published = server.publish("mirror", V6)
    assert stack.up(mirror=server.mirror) == V6
    assert stack.state["checksums"] == published


def test_a_new_cluster_whose_mirror_cannot_be_checked_still_starts(monkeypatch, server, said):
    stack = GuardedStack(monkeypatch)
    vouched = {"etcd-v3.5.30-linux-amd64.tar.gz": "ab" * 32}
    assert stack.preview(mirror=server.mirror, checksums=vouched)["version"] == "3.5.30"
    assert stack.up(mirror=server.mirror) == V7
    assert "could not be checked from here" in said()

    # The members could not download that, and so have no data which would bind them to it.
    stack.statuses = [Status("main-0", time.time(), "waiting", f"etcd {V7} cannot be installed")]
    server.publish("mirror", V6)
    assert stack.up(mirror=server.mirror) == V6


def test_a_step_that_is_half_done_is_finished_before_the_next(stack, said):
    made_on(stack, "3.5.33")
    assert stack.up() == V6
    for last in ({}, {"version": V6}, {"version": V6, "failure": "main-1 went back"}):
        stack.settle("3.5.33", **last)
        assert stack.preview() == stack.state
        assert "To call that off, set version to 3.5.33" in said()
    assert stack.preview("3.5.33")["version"] == "3.5.33"
    stack.settle()
    assert stack.up() == V7


def test_a_step_that_no_member_could_take_is_given_up_until_something_changes(stack, server, said):
    made_on(stack, "3.6.14")
    assert stack.up() == V7
    stack.settle("3.6.14", current=False, failure=f"etcd {V7} cannot be installed")
    assert stack.up() == "3.6.14"
    assert f"the step to {V7} failed (main-2: etcd {V7} cannot be installed)" in said()
    stack.settle()
    assert stack.preview() == stack.state
    assert f"set version to {V7} for one `pulumi up`" in said()
    server.publish("mirror", V7)
    assert stack.up(mirror=server.mirror) == V7


@pytest.mark.parametrize("error", [-86400, 86400])
def test_a_wrong_clock_on_this_computer_holds_no_step_back(stack, error):
    made_on(stack, V6)
    stack.store_time = time.time() + error
    stack.statuses = [replace(status, time=stack.store_time) for status in stack.statuses]
    assert stack.up() == V7


def test_statuses_that_are_recent_only_by_this_computers_clock_allow_no_step(stack, said):
    made_on(stack, V6)
    stack.store_time = time.time() + 86400
    assert stack.up() == V6
    assert "no member has lately said that it serves; this computer's clock is" in said()
