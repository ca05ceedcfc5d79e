import dataclasses
import json

import pytest

from etcd_bootstrap.etcd import log
from tests.support.etcd import VERSIONS, Etcd
from tests.support.pki import PEER_NAME, Pki
from tests.support.waiting import wait_for


def line(level, msg, **fields):
    return json.dumps({"level": level, "msg": msg, **fields})


@pytest.mark.parametrize(
    ("last", "damaged"),
    [
        (line("panic", "tocommit(9) is out of range [lastIndex(3)]. Was the raft log lost?"), True),
        (line("fatal", "failed to open WAL", error="wal: file not found"), True),
        (line("fatal", "failed to open WAL", error="no space left on device"), False),
        (line("fatal", "failed to open WAL", error="open 0.wal: permission denied"), False),
        (line("fatal", "invalid downgrade; server version is lower than cluster version"), False),
        ("panic: runtime error: invalid memory address or nil pointer dereference", False),
        (line("warn", "failed to read WAL, will repair", error="wal: crc mismatch"), False),
    ],
)
def test_only_a_fatal_fault_in_the_data_is_damage(last, damaged):
    assert log.exit_of(["42", line("info", "starting"), last]).damaged == damaged


def caught(panic, *frames):
    """As 3.6 and later log a panic while applying."""
    frames = ["go.etcd.io/etcd/pkg/v3/schedule.(*fifo).executeJob", "runtime.gopanic", *frames]
    stack = "".join(f"{frame}\n\t/src/file.go:1\n" for frame in frames)
    return line("panic", "execute job failed", panic=panic, stacktrace=stack)


UNREADABLE = "unmarshal should never fail (proto:\xa0cannot parse invalid wire-format data)"
UNMARSHAL = "go.etcd.io/etcd/pkg/v3/pbutil.MustUnmarshalMessage"
SERVER = "go.etcd.io/etcd/server/v3/etcdserver"


@pytest.mark.parametrize(
    ("last", "damaged"),
    [
        (caught("invalid page type: 7: 10", f"{SERVER}.apply"), True),
        (caught("index out of range", "runtime.panicBounds", "go.etcd.io/bbolt.(*Cursor).x"), True),
        (caught("index out of range", f"{SERVER}.apply", "go.etcd.io/bbolt.(*DB).View"), False),
        (caught(UNREADABLE, UNMARSHAL, f"{SERVER}.(*EtcdServer).apply"), True),
        (caught(UNREADABLE, UNMARSHAL, f"{SERVER}/apply.Apply"), False),
    ],
    ids=["a bad page", "a crash in bbolt", "a crash elsewhere", "a bad entry", "a v2 entry"],
)
def test_a_panic_that_etcd_caught_is_judged_by_its_cause(last, damaged):
    assert log.exit_of([last]).damaged == damaged
    assert json.loads(last)["panic"] in log.exit_of([last]).reason


@pytest.mark.parametrize(
    "last",
    [
        'panic: cannot apply key:"secret" value:"secret"',
        line("panic", "failed to apply", error='key:"secret"'),
        line("panic", "disallowed v2 WAL", panic='Path:"secret"'),
    ],
)
def test_a_panic_that_quotes_data_is_reported_without_it(last):
    reason = log.exit_of([last]).reason
    assert "..." in reason and "secret" not in reason


def test_the_peers_whose_hash_differs_are_counted_though_each_is_logged_with_id_0():
    fatal = line("fatal", "discovery failed", error="a found data inconsistency with peers")
    one, two = (
        line("warn", "found different hash values from remote peer", **peer)
        for peer in ({"remote-peer-id": "0", "remote-peer-endpoints": [url]} for url in "bc")
    )
    assert log.exit_of([one, fatal]).contradicted_by == 1
    assert log.exit_of([one, two, fatal]).contradicted_by == 2
    assert not log.exit_of([one, two, fatal]).damaged


def test_a_strangers_bad_certificate_is_no_hint():
    error = "x509: certificate signed by unknown authority"
    assert not log.hint_of([line("warn", "rejected connection on client endpoint", error=error)])


@pytest.mark.parametrize(
    ("lookup", "said"),
    [
        ("", "no PTR record"),
        (" (lookup 5.0.0.10.in-addr.arpa. on 10.0.0.2:53: no such host)", "no PTR record"),
        (" (lookup 5.0.0.10.in-addr.arpa. on 10.0.0.2:53: read udp: i/o timeout)", "name servers"),
        (" (lookup 10.0.0.5 on 10.0.0.2:53: server misbehaving)", "name servers"),
    ],
)
def test_a_lookup_that_failed_is_not_a_missing_record(lookup, said):
    error = f'tls: "10.0.0.5" does not match any of DNSNames ["*.members.test"]{lookup}'
    assert said in log.hint_of([line("warn", "rejected connection on peer endpoint", error=error)])


@pytest.mark.parametrize("version", VERSIONS)
def test_a_wildcard_certificate_with_no_ptr_record_is_named(tmp_path, version):
    pki = Pki()
    first, second = (Etcd(tmp_path, name, version, pki) for name in "ab")
    wildcard = pki.peer_ca.issue(PEER_NAME, ["*.members.test"])
    second.tls.write(dataclasses.replace(pki.keys(), peer=wildcard))
    try:
        first.start(second)
        second.start(first)
        wait_for(lambda: "no PTR record" in first.process.hint(), 60, first.process.hint)
    finally:
        first.kill()
        second.kill()
