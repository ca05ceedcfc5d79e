"""Warnings about values that a cluster can run with, but that are probably a mistake."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pulumi_etcd.arguments import values
from pulumi_etcd.arguments.reader import Reader


@dataclass(frozen=True)
class Range:
    """The sensible values of one argument."""

    low: str
    high: str
    below: str
    """What goes wrong with a value below `low`."""
    above: str
    """What goes wrong with a value above `high`."""


_DURATIONS = {
    "backups.interval": Range(
        "1m", "1d", "each backup copies the whole database", "a restore may lose that much"
    ),
    "backups.retention": Range(
        "1h", "10y", "a mistake may outlive every backup from before it", "the store only grows"
    ),
    "recovery.max_backup_age": Range(
        "1m", "30d", "almost no backup is restored unaided", "very old data may come back unasked"
    ),
    "recovery.max_loss": Range("0s", "7d", "", "the agents may give up that many writes unasked"),
    "compaction": Range(
        "1m", "30d", "watchers that reconnect miss their history", "history may fill the quota"
    ),
    "timeout": Range(
        "30s", "1d", "`pulumi up` gives up before members can start", "a stuck `up` holds its lock"
    ),
    "tls.validity": Range("1d", "100y", "the cluster stops unless `pulumi up` runs that often", ""),
    "tls.ca_validity": Range("30d", "100y", "each renewal of the CA restarts the members", ""),
    "tls.renew_before": Range("1h", "100y", "`pulumi up` must run in just that time", ""),
}
_SIZES = {
    "quota": Range(
        "64MiB",
        "8GiB",
        "etcd soon refuses writes",
        "etcd advises no more, as a member needs that much memory and takes long to copy it",
    )
}
_COUNTS = {
    "heartbeat-interval": Range(
        "10", "5000", "heartbeats, in milliseconds, flood the peers", "a lost leader goes unnoticed"
    ),
    "election-timeout": Range(
        "100", "50000", "any pause, in milliseconds, starts an election", "etcd does not start"
    ),
    "snapshot-count": Range(
        "100", "1000000", "etcd does little but take snapshots", "its log fills the memory"
    ),
    "max-request-bytes": Range(
        "65536", "10485760", "ordinary writes are refused", "one write can hold up all others"
    ),
}


def out_of_range(reader: Reader, flags: Mapping[str, str]) -> Iterator[str]:
    """Yield a warning for each value outside its sensible range.

    The arguments must have been read already, so that they are known to be well formed.
    """
    for table, parse in ((_DURATIONS, values.duration_or_zero), (_SIZES, values.byte_size)):
        for name, sensible in table.items():
            key, _, inner = name.partition(".")
            given = reader.raw(key)
            if inner:
                given = given.get(inner) if isinstance(given, Mapping) else None
            if given is not None and not values.is_on(given) and not values.is_off(given):
                numbers = map(parse, (given, sensible.low, sensible.high))
                yield from _warn_if_outside(name, given, sensible, *numbers)
    for flag, sensible in _COUNTS.items():
        if flags.get(flag, "").isdecimal():
            counts = map(float, (flags[flag], sensible.low, sensible.high))
            yield from _warn_if_outside(f"etcd_settings.{flag}", flags[flag], sensible, *counts)


def _warn_if_outside(name: str, given: object, sensible: Range, *numbers: float) -> Iterator[str]:
    value, low, high = numbers
    if not low <= value <= high:
        yield (
            f"{name} is {values.show(given)}, and the sensible range is {sensible.low} to "
            f"{sensible.high}: {sensible.below if value < low else sensible.above}"
        )
