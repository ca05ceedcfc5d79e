import contextlib
from dataclasses import replace

import pytest

from etcd_bootstrap.agent.jobs import auth
from etcd_bootstrap.errors import AgentError, EtcdError
from etcd_bootstrap.etcd.client import Rejected
from etcd_bootstrap.etcd.files import snapshot
from etcd_bootstrap.etcd.users import READ, READ_WRITE, Login, Permission, Users
from etcd_bootstrap.formats.settings import Grant
from tests.support.etcd import VERSIONS, running

APP = Grant("app", read=("shared/",), write=("app/",))
AUDIT = Grant("audit", read=("",))
READS = ("Auth/AuthStatus", "Auth/Authenticate", "List", "Get")


@pytest.fixture(params=VERSIONS)
def etcd(request, tmp_path):
    with running(tmp_path, request.param) as (member,):
        yield member


def rights(etcd, name, key):
    found = ""
    with contextlib.closing(etcd.client_as(name)) as client:
        for letter, attempt in (("r", client.get), ("w", lambda key: client.put(key, b"x"))):
            try:
                attempt(key)
                found += letter
            except Rejected as error:
                assert "permission denied" in str(error)
    return found


class Rationed:
    """A client that fails once it has made so many changes."""

    def __init__(self, client, changes):
        self.client, self.changes = client, changes

    def call(self, method, *arguments):
        if not method.endswith(READS):
            self.changes -= 1
            if self.changes < 0:
                raise EtcdError("out of changes")
        return self.client.call(method, *arguments)


def test_each_client_gets_its_prefixes_and_no_more(etcd):
    auth.reconcile(etcd.client, (APP, AUDIT))
    keys = ("app/x", "shared/x", "app0", "other")
    assert [rights(etcd, "app", key) for key in keys] == ["rw", "r", "", ""]
    assert [rights(etcd, "audit", key) for key in keys] == ["r"] * 4
    assert rights(etcd, "undeclared", "app/x") == ""
    auth.reconcile(Rationed(etcd.client, 0), (APP, AUDIT))


def test_a_change_takes_rights_away_and_a_removed_client_has_none(etcd):
    auth.reconcile(etcd.client, (APP, AUDIT))
    auth.reconcile(etcd.client, (Grant("app", read=("app/",), write=("new/",)),))
    assert [rights(etcd, "app", key) for key in ("app/x", "shared/x", "new/x")] == ["r", "", "rw"]
    assert rights(etcd, "audit", "app/x") == ""
    assert Users(etcd.client).names() == ("app", "root")


def test_it_finishes_after_failing_at_every_step_both_ways(etcd):
    for grants, expected in (((APP,), ""), (None, "rw")):
        for _ in range(20):
            with contextlib.suppress(EtcdError):
                auth.reconcile(Rationed(etcd.client, 1), grants)
        auth.reconcile(Rationed(etcd.client, 0), grants)
        assert rights(etcd, "app", "app/x") == "rw"
        assert rights(etcd, "app", "other") == expected


def test_auth_that_a_user_turned_on_stays_on_and_the_agent_keeps_working(etcd):
    users = Users(etcd.client)
    for name in ("root", "app"):
        users.add(name)
        users.add_role(name)
        users.give(name, name)
    users.permit("app", Permission(READ, b"theirs", b""))
    users.enforce(True)
    auth.reconcile(Rationed(etcd.client, 0), None)
    auth.reconcile(etcd.client, (APP,))
    auth.reconcile(etcd.client, None)
    assert users.enforced()
    assert [rights(etcd, "app", key) for key in ("theirs", "app/x")] == ["", ""]
    assert "app" in users.roles()
    assert etcd.client.has_quorum() and etcd.client_as("undeclared").has_quorum()
    assert etcd.client.add("https://127.0.0.1:1") in [m.id for m in etcd.client.members()]
    assert sum(map(len, snapshot.verified(etcd.client.snapshot()))) > 0
    etcd.client.defragment()


def test_only_a_declared_admin_may_compact(etcd):
    def compacts(name):
        with contextlib.closing(etcd.client_as(name)) as client:
            try:
                client.compact(etcd.client.put("key", b"value"))
                return bool(client.status().version)
            except Rejected as error:
                assert "permission denied" in str(error)

    users = Users(etcd.client)
    auth.reconcile(etcd.client, (Grant("app", admin=True), AUDIT))
    assert compacts("app") and rights(etcd, "app", "any") == "rw"
    auth.reconcile(Rationed(etcd.client, 0), (Grant("app", admin=True), AUDIT))
    users.give("audit", "root")
    auth.reconcile(etcd.client, (APP, AUDIT))
    assert rights(etcd, "app", "any") == "" and rights(etcd, "audit", "any") == "r"
    assert etcd.config.version.startswith("3.4.") or not compacts("app")


def test_a_declared_client_loses_what_a_seed_gave_it_and_a_stranger_keeps_it(etcd):
    users = Users(etcd.client)
    users.add_role("wide")
    users.permit("wide", Permission(READ_WRITE, b"\0", b"\0"))
    for name in ("app", "gone", "stranger"):
        users.add(name, "from the seed")
        users.give(name, "wide")
    auth.reconcile(etcd.client, (APP,), former_clients=["gone"])
    assert [rights(etcd, name, "other") for name in ("app", "gone", "stranger")] == ["", "", "rw"]
    assert rights(etcd, "app", "app/x") == "rw"
    assert users.try_password("app", "from the seed") is not Login.ACCEPTED
    assert users.try_password("stranger", "from the seed") is Login.ACCEPTED
    auth.reconcile(Rationed(etcd.client, 0), (APP,), former_clients=["gone"])


def test_a_password_is_given_changed_and_taken_away(etcd):
    passwords = {"1": "first", "2": "sécond, with = and spaces"}

    def works(password):
        with contextlib.closing(etcd.client_as("")) as client, contextlib.suppress(Rejected):
            client.log_in("app", password)
            return bool(client.put("app/x", b"x"))
        return False

    for chosen in ("", "1", "2", ""):
        grants = (replace(APP, password_id=chosen),)
        auth.reconcile(etcd.client, grants, passwords=passwords)
        auth.reconcile(Rationed(etcd.client, 0), grants, passwords=passwords)
        assert [key for key, password in passwords.items() if works(password)] == list(chosen)
        assert rights(etcd, "app", "app/x") == "rw"


def test_a_password_that_has_not_arrived_holds_up_no_other_change(etcd):
    auth.reconcile(etcd.client, (replace(APP, password_id="1"), AUDIT), passwords={"1": "first"})
    with pytest.raises(AgentError, match="the password of app"):
        auth.reconcile(etcd.client, (replace(APP, password_id="2"),), passwords={"1": "first"})
    assert rights(etcd, "audit", "app/x") == ""
    assert Users(etcd.client).try_password("app", "first") is Login.ACCEPTED
