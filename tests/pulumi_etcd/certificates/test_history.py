from dataclasses import replace

import pytest

from pulumi_etcd.certificates.history import Certificate, History, access, advance, conflicts

DAY = 86400


def cert(leaf, serial, key="", version=1, made=True, day=0):
    return Certificate(leaf, version, serial, key or leaf, made, day * DAY, (day + 30) * DAY)


ADMIN, PEER, APP = cert("admin", "a1"), cert("peer-0", "b1"), cert("client-app", "c1")
START = advance(History(), [ADMIN, PEER, APP], ())


def after(*steps, listed=()):
    history = START
    for current in steps:
        history = advance(history, current, listed)
    return history


def refused(history, shared_ca=True):
    found = access(history, shared_ca)
    return [
        {r.serial: r.after for r in port} for port in (found.revoked_clients, found.revoked_peers)
    ]


def test_a_renewal_revokes_nothing_and_a_removal_takes_every_serial_once():
    renewed = [ADMIN, PEER, cert("client-app", "c2")]
    assert refused(after(renewed)) == [{}, {}] and after(renewed).revocations == 0
    assert access(after(renewed), True).client_serials == ("c1", "c2")
    removed = after(renewed, [ADMIN, PEER])
    assert refused(removed) == [{"c1": 0, "c2": 0}, {}] and removed.revocations == 1
    assert access(removed, True).former_clients == ("app",)
    assert advance(removed, [ADMIN, PEER], ()) == removed


@pytest.mark.parametrize(("made", "revoked"), [(True, {"c1": 0}), (False, {})])
def test_a_new_key_revokes_the_old_one_unless_an_issuer_made_it(made, revoked):
    history = after([ADMIN, PEER, cert("client-app", "c2", "new", made=made)])
    assert refused(history) == [revoked, {}]


def test_a_shrink_and_a_regrowth_revoke_nothing_and_a_new_version_takes_all():
    regrown = [ADMIN, cert("peer-0", "b2", "new"), APP]
    assert after([ADMIN, APP], regrown).revocations == 0
    history = after([ADMIN, APP], regrown, [cert("admin", "a2", "newer", version=2), APP])
    assert refused(history) == [{"a1": 1, "b1": 1, "b2": 1}, {"b1": 1, "b2": 1}]
    assert refused(history, shared_ca=False)[0] == {"a1": 1}


def test_an_expired_certificate_is_forgotten_without_a_roll():
    history = after([ADMIN, PEER], [cert("admin", "a2", day=36), PEER])
    assert refused(history)[0] == {"c1": 0}
    later = advance(history, [cert("admin", "a3", day=38), PEER], ())
    assert refused(later) == [{}, {}] and later.revocations == history.revocations


def test_only_a_serial_that_is_added_to_the_list_causes_a_roll():
    listed = after([ADMIN, PEER, APP], listed=["ff"])
    assert refused(listed) == [{"ff": 0}] * 2 and listed.revocations == 1
    unlisted = advance(listed, [ADMIN, PEER, APP], ())
    assert refused(unlisted) == [{}, {}] and unlisted.revocations == 1


@pytest.mark.parametrize(
    ("current", "listed", "message"),
    [
        ([cert("client-app", "c2", version=2, made=False)], (), "key of client-app is revoked"),
        ([cert("client-new", "c1", made=False)], (), "goes by serials alone"),
        ([replace(cert("client-new", "d1"), intermediates=("c1",))], (), "serial c1 in its chain"),
        ([cert("client-app", "c2", version=2)], (), "raise tls.key_versions.client-app above"),
        ([APP], ["b1"], "raise tls.key_versions.members"),
    ],
)
def test_a_revocation_that_would_hit_a_certificate_in_use_is_refused(current, listed, message):
    assert message in next(conflicts(after([ADMIN, PEER, *current], listed=listed), True))


def test_two_cas_may_use_the_same_serials():
    history = after([ADMIN, replace(PEER, serial="c1")])
    assert not list(conflicts(history, shared_ca=False))


def test_a_members_earlier_certificate_is_never_refused_before_all_have_its_successor():
    renewed = after([ADMIN, cert("peer-0", "b2", "new", made=False), APP], listed=["b1"])
    assert "raise tls.key_versions.members" in next(conflicts(renewed, True))
    raised = after([cert("peer-0", "b2", "new", version=2), APP], listed=["b1"])
    assert refused(raised)[1] == {"b1": 1} and not list(conflicts(raised, True))
