"""The flags that users may set, as each release's source defines them.

etcd exits on a flag that it does not know, so a preview checks them against this table.
"""

from __future__ import annotations

import difflib
from collections.abc import Mapping

from etcd_bootstrap.etcd.flags import OWNED
from etcd_bootstrap.etcd.versions import Version

# The flags, keyed by the first and the last minor version of etcd 3 that has them.
_BY_MINORS = {
    (4, 4): """
        debug experimental-backend-bbolt-freelist-type log-package-levels
        next-cluster-version-compatible
    """,
    (4, 5): """
        enable-v2 experimental-enable-v2v3
    """,
    (4, 6): """
        experimental-compaction-batch-limit experimental-corrupt-check-time
        experimental-enable-lease-checkpoint experimental-enable-lease-checkpoint-persist
        experimental-initial-corrupt-check experimental-peer-skip-client-san-verification
        experimental-warning-apply-duration experimental-watch-progress-notify-interval
    """,
    (4, 7): """
        auth-token auth-token-ttl auto-compaction-mode auto-compaction-retention
        backend-batch-interval backend-batch-limit bcrypt-cost cipher-suites client-crl-file cors
        election-timeout enable-grpc-gateway enable-pprof grpc-keepalive-interval
        grpc-keepalive-min-time grpc-keepalive-timeout heartbeat-interval host-whitelist
        initial-election-tick-advance log-level max-concurrent-streams max-request-bytes
        max-snapshots max-txn-ops max-wals metrics peer-crl-file pre-vote quota-backend-bytes
        snapshot-count tls-max-version tls-min-version
    """,
    (5, 6): """
        experimental-bootstrap-defrag-threshold-megabytes experimental-compact-hash-check-enabled
        experimental-compact-hash-check-time experimental-compaction-sleep-interval
        experimental-distributed-tracing-address experimental-distributed-tracing-instance-id
        experimental-distributed-tracing-sampling-rate
        experimental-distributed-tracing-service-name experimental-downgrade-check-time
        experimental-enable-distributed-tracing experimental-memory-mlock
        experimental-snapshot-catchup-entries experimental-stop-grpc-service-on-defrag
        experimental-txn-mode-write-with-shared-buffer
    """,
    (5, 7): """
        backend-bbolt-freelist-type raft-read-timeout raft-write-timeout self-signed-cert-validity
        socket-reuse-address socket-reuse-port v2-deprecation
    """,
    (6, 6): """
        experimental-warning-unary-request-duration
    """,
    (6, 7): """
        bootstrap-defrag-threshold-megabytes compact-hash-check-time compaction-batch-limit
        compaction-sleep-interval corrupt-check-time distributed-tracing-address
        distributed-tracing-instance-id distributed-tracing-sampling-rate
        distributed-tracing-service-name downgrade-check-time enable-distributed-tracing
        feature-gates max-learners memory-mlock peer-skip-client-san-verification
        snapshot-catchup-entries warning-apply-duration warning-unary-request-duration
        watch-progress-notify-interval
    """,
}
# The patch release that first had a flag, where that is not the oldest supported one.
_FIRST_PATCH = {
    (4, "tls-min-version"): 25,
    (4, "tls-max-version"): 25,
    (4, "next-cluster-version-compatible"): 31,
    (5, "tls-min-version"): 8,
    (5, "tls-max-version"): 8,
    (5, "experimental-distributed-tracing-sampling-rate"): 11,
    (5, "experimental-snapshot-catchup-entries"): 14,
    (5, "experimental-stop-grpc-service-on-defrag"): 14,
    (5, "experimental-compaction-sleep-interval"): 16,
}
# The flags that became feature gates in 3.6, and that 3.7 has only as gates.
_GATES = {
    "experimental-compact-hash-check-enabled": "CompactHashCheck",
    "experimental-enable-lease-checkpoint": "LeaseCheckpoint",
    "experimental-enable-lease-checkpoint-persist": "LeaseCheckpointPersist",
    "experimental-initial-corrupt-check": "InitialCorruptCheck",
    "experimental-stop-grpc-service-on-defrag": "StopGRPCServiceOnDefrag",
    "experimental-txn-mode-write-with-shared-buffer": "TxnModeWriteWithSharedBuffer",
}


def check(version: Version, flags: Mapping[str, str]) -> None:
    """Raise ValueError for a flag that the agent owns, or that would stop this etcd starting."""
    known = of(version)
    if version.minor >= (3, 6) and flags.get("v2-deprecation") == "not-yet":
        raise ValueError(f"etcd {version} has no v2-deprecation not-yet: remove it, or stay on 3.5")
    for name, value in flags.items():
        if name in OWNED:
            raise ValueError(f"{name} cannot be set, because {OWNED[name]}: remove it")
        if name in known:
            continue
        plain = name.strip("-").lower().replace("_", "-").removeprefix("etcd-")
        spellings = (plain, plain.removeprefix("experimental-"), f"experimental-{plain}")
        near = [spelling for spelling in spellings if spelling in known]
        near += difflib.get_close_matches(plain, known, 1, 0.75)
        if name == "enable-v2":
            fix = "etcd 3.6 dropped the v2 API, so remove it or stay on 3.5"
        elif name in _GATES and "feature-gates" in known:
            fix = f'it became a feature gate, so set feature-gates to "{_GATES[name]}={value}"'
        else:
            fix = f"did you mean {near[0]}?" if near else "see `etcd --help` for that version"
        raise ValueError(f"etcd {version} has no flag {name}: {fix}")


def of(version: Version) -> frozenset[str]:
    """Return the names of the flags that users may set with this version."""
    minor = version.minor[1]
    return frozenset(
        name
        for (first, last), names in _BY_MINORS.items()
        for name in names.split()
        if first <= minor <= last and version.patch >= _FIRST_PATCH.get((minor, name), 0)
    )
