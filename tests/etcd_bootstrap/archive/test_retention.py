import random
from dataclasses import replace

import pytest

from etcd_bootstrap.archive import retention
from etcd_bootstrap.archive.retention import MINIMUM, expendable, set_aside_to_delete
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.flaw import Flaw
from etcd_bootstrap.formats.settings import BackupPolicy
from etcd_bootstrap.stores.base import Entry
from tests.support.chunks import base, catalog, chunk

HOUR, DAY = 3600, 86400
START = 1_800_000_000


def backup(time, generation=1, label="scheduled"):
    return Backup(generation, time, time, "3.5.30", label)


def after(days, retention, kept=()):
    """What is left when a backup is taken, and the rest thinned, every 15 minutes."""
    kept = list(kept)
    for now in range(START, START + days * DAY + 1, 900):
        kept.append(backup(now, generation=2))
        gone = expendable(kept, retention, now, kept[-1])
        kept = [each for each in kept if each not in gone]
    return kept


def test_backups_thin_with_age_and_leave_no_long_gap():
    ages = sorted(START + 12 * DAY - each.time for each in after(12, 10 * DAY))
    assert ages[:9] == list(range(0, 2 * HOUR + 1, 900))
    for newer, older in zip(ages, ages[1:]):
        assert older - newer <= (HOUR if older <= DAY else DAY)
    assert 9 * DAY <= ages[-1] <= 10 * DAY
    assert len(ages) <= 9 + 23 + 10


def test_deliberate_backups_and_a_generations_last_stay_until_the_retention_ends():
    first, between = backup(START - 40), backup(START - 30)
    special = [backup(START - 20, label="before-3.6.5"), backup(START - 10)]
    kept = after(2, 3 * DAY, [first, between, *special])
    assert set(special) <= set(kept) and between not in kept
    assert not set(special) & set(after(2, DAY, special))


def test_the_good_one_and_the_newest_few_survive_any_clock_and_any_policy():
    rng = random.Random(4)
    for _ in range(300):
        times = sorted(rng.sample(range(START, START + 90 * DAY), rng.randint(1, 12)))
        backups = [backup(time, rng.randint(1, 3)) for time in times]
        good = rng.choice(backups)
        now = START + rng.randint(-DAY, 4000 * DAY)
        gone = expendable(backups, rng.choice([0, HOUR, 30 * DAY]), now, good)
        assert all(each < good for each in gone)
        assert not set(gone) & set(sorted(backups)[-MINIMUM:])


def test_nothing_goes_while_the_listing_lacks_the_good_one():
    old = [backup(START + n) for n in range(10)]
    assert expendable(old, 0, START + DAY, backup(START + DAY)) == []


@pytest.mark.parametrize("days", [0.5, 30])
@pytest.mark.parametrize("seed", range(3))
def test_every_moment_of_the_window_stays_within_reach_and_older_log_goes(seed, days):
    rng, policy = random.Random(seed), BackupPolicy(retention=days * 86400, continuous=True)
    backups, log, ever, index = [], [], [], 1
    for hour in range(240):
        now, gap = hour * 3600.0, rng.random() < 0.03
        if not gap:
            log.append(chunk(index + 1, index + 10, now))
        index += 10
        if gap or hour % 6 == 0 or rng.random() < 0.1:
            backups.append(base(index, now))
            gone = retention.keys_to_delete(catalog(backups, log), policy, now, backups[-1])
            backups, log = ([one for one in some if one.key not in gone] for some in (backups, log))
        ever += [(now + 1, index)] * bool(backups)
    ranges = catalog(backups, log).ranges
    for moment, reached in (pair for pair in ever if pair[0] >= now - policy.window):
        (around,) = (r for r in ranges if r.start.index <= reached <= r.end.index)
        assert (
            moment - max(o.point.time for o in around.origins if o.point.index <= reached)
            <= 12 * 3600
        )
    assert now - min(one.time for one in log) <= policy.window + 18 * 3600


@pytest.mark.parametrize("error", [-400 * DAY, -3 * HOUR, 3 * HOUR, 400 * DAY])
def test_a_backup_that_a_wrong_clock_named_is_not_deleted_before_its_time(error):
    times = range(START, START + HOUR, 300)
    backups = [
        Backup(1, n, at + error * (n == 4), "3.5.30", "scheduled") for n, at in enumerate(times)
    ]
    assert expendable(backups, 2 * HOUR, START + HOUR, backups[-1]) == []


@pytest.mark.parametrize("error", [-400 * DAY, 400 * DAY])
def test_a_chunk_that_a_wrong_clock_named_stays(error):
    backups = [base(1, START), base(41, START + 5)]
    log = [chunk(10 * n + 2, 10 * n + 11, START + n + error * (n == 2)) for n in range(6)]
    policy = BackupPolicy(continuous=True)
    assert retention.keys_to_delete(catalog(backups, log), policy, START + 60, backups[-1]) == set()


def test_another_clusters_backups_are_never_pruned():
    ours = [base(n, START + n * DAY) for n in range(1, 8)]
    theirs = [replace(each, lineage="fedcba98") for each in ours]
    policy = BackupPolicy(retention=HOUR)
    listed = catalog(ours + theirs).with_findings([Flaw(theirs[0].key, "it is damaged")])
    assert theirs[0].key in listed.damaged
    gone = retention.keys_to_delete(listed, policy, START + 8 * DAY, ours[-1])
    assert gone == {each.key for each in ours[:-MINIMUM]}


def test_a_set_aside_copy_goes_only_when_both_its_dates_are_past_the_retention():
    now, old = 1_798_000_000, 1_798_000_000 - 31 * 86400
    copies = {
        "m1_00000000000000ab.db": (old, True),
        "m1_20260101T000000Z-abcd.k00c0ffee.db.gz.age": (old, True),
        "m2_20260101T000000Z-abcd.db.gz": (now - 86400, False),
        "m3_20261222T000000Z-abcd.db.gz": (old, False),
        "notes.txt": (old, False),
    }
    entries = [Entry(key, 1, modified=modified) for key, (modified, _) in copies.items()]
    expected = [key for key, (_, goes) in copies.items() if goes]
    assert set_aside_to_delete(entries, BackupPolicy(), now) == expected
