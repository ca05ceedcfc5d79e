"""`--at` gives the data of that time or refuses, whatever clocks, agents and store have done."""

import time
from datetime import datetime, timezone

import pytest

from etcd_bootstrap.archive import chunks
from etcd_bootstrap.formats.orders import RestoreOrder
from etcd_bootstrap.formats.settings import BackupPolicy
from pulumi_etcd.cli import differences
from tests.support.accidents import catalog_of, chunks_of, put, shipped
from tests.support.cluster import QUICK, SHIPPED, UNMERGED, Cluster

long = pytest.mark.long


def quiet_moment():
    """A moment with no write close to it."""
    time.sleep(1.1)
    moment = datetime.now(timezone.utc).isoformat()
    time.sleep(0.6)
    return moment


@pytest.fixture
def at(cli, tmp_path):
    def keys(cluster, moment):
        """The keys' names run together, or the refusal."""
        file, url = tmp_path / "got.db", cluster.store.path.as_uri()
        ran = cli("download", "--store", url, "--at", moment, "-o", file, code=None)
        found = ran.err if ran.code else b"".join(sorted(differences.keys_in(file, b""))).decode()
        file.unlink(missing_ok=True)
        return found

    return keys


@pytest.mark.parametrize(
    ("seconds", "for_good"), [(3600, False), pytest.param(-3600, True, marks=long)]
)
def test_one_wrong_clock_of_three_changes_no_answer(tmp_path, at, seconds, for_good):
    with Cluster(tmp_path, backups=SHIPPED, timeouts=QUICK) as cluster:
        shipper = cluster.form().leader
        shipper.set_clock(seconds)
        shipper.says("my clock is 60 min")
        quiet_moment()  # A write right after the jump would get no trusted time.
        shipped(cluster, put(cluster, "a"))
        shipper.set_clock(seconds * for_good)
        moments = [quiet_moment()]
        for key in "bc":
            shipped(cluster, put(cluster, key))
            moments.append(quiet_moment())
        first, *later = (at(cluster, moment) for moment in moments)
        # The shipper may see the jump in the very half second that the first moment falls in.
        assert first == "a" or (not for_good and "the clock of the machine" in first)
        assert later == ["ab", "abc"]
        assert abs(shipper.status.time - time.time()) < 60


def test_where_two_clocks_disagree_the_refusal_names_them_and_no_backup_goes(tmp_path, at):
    with Cluster(tmp_path, size=1, backups=SHIPPED, timeouts=QUICK) as cluster:
        (node,) = cluster.form().nodes
        backups = [cluster.back_up() for _ in range(4)]
        node.set_clock(400 * 86400)
        node.says("the clock of test-0 is 400 days ahead of that of the store")
        shipped(cluster, put(cluster, "a"))
        doubted = quiet_moment()
        cluster.back_up()
        assert "the clock of test-0" in at(cluster, doubted)
        node.set_clock(0)
        cluster.until(lambda: not node.status.clock_doubt)
        assert set(backups) <= set(catalog_of(cluster).backups)
        for _ in range(2):  # The first block after the doubt may have begun during it.
            shipped(cluster, put(cluster, "b"))
        assert "the clock of test-0" in at(cluster, doubted)
        assert at(cluster, quiet_moment()) == "ab"


def test_a_clock_that_goes_wrong_while_no_other_is_in_reach_dates_no_write(tmp_path, at):
    with Cluster(tmp_path, size=1, backups=SHIPPED, timeouts=QUICK) as cluster:
        (node,) = cluster.form().nodes
        shipped(cluster, put(cluster, "a"))
        away = cluster.store.path.rename(tmp_path / "away")
        time.sleep(1.1)  # The agent remembers the folder's clock for a second.
        before = quiet_moment()
        node.set_clock(-3600)
        cluster.until(lambda: node.live_status.clock_doubt)
        revision = put(cluster, "b")
        quiet_moment()
        node.set_clock(0)
        away.rename(cluster.store.path)
        shipped(cluster, revision)
        found = at(cluster, before)
        assert found == "a" or "no other clock confirms that of test-0" in found


def test_a_log_that_an_earlier_agent_shipped_under_a_wrong_clock_is_refused(tmp_path, at):
    with Cluster(tmp_path, size=1, backups=SHIPPED, timeouts=UNMERGED) as cluster:
        cluster.form()
        for key in "abc":
            time.sleep(1.1)
            shipped(cluster, put(cluster, key))
        moment = datetime.fromtimestamp(chunks_of(cluster)[-1].time - 0.01, timezone.utc)
    for number, chunk in enumerate(chunks_of(cluster)[::-1]):
        blocks = [
            b._replace(packed=chunks.pack(chunks.unpack(chunk, b)[1]), time=b.time + 3600 * number)
            for b in chunks.read(cluster.archive, chunk)
        ]
        cluster.store.delete(chunk.key)
        chunks.put(cluster.archive, chunk.lineage, 1, blocks, chunk.encoding)
    assert "the clock of the machine that shipped" in at(cluster, moment.isoformat())


@pytest.mark.parametrize("how", ["dead", pytest.param("told not to ship", marks=long)])
def test_a_moment_after_writes_that_nothing_shipped_is_refused(tmp_path, at, how):
    with Cluster(tmp_path, size=1, backups=SHIPPED, timeouts=QUICK) as cluster:
        (node,) = cluster.form().nodes
        shipped(cluster, put(cluster, "a"))
        if how == "dead":
            node.kill_agent()
        else:
            cluster.publish(backups=BackupPolicy())
            cluster.settle()
        with node.client() as client:
            client.put("b", b"x")
        assert "cannot be restored" in at(cluster, quiet_moment())


@long
@pytest.mark.parametrize("watched", [True, False])
def test_writes_that_are_shipped_late_keep_their_time_or_have_none(tmp_path, at, watched):
    with Cluster(tmp_path, size=3 if watched else 1, backups=SHIPPED) as cluster:
        leader = cluster.form().leader
        away = cluster.store.path.rename(tmp_path / "away")
        if not watched:
            leader.kill_agent()
        moments = []
        with cluster.nodes[0].client() as client:
            for key in "abc":
                revision = client.put(key, b"x")
                moments.append(quiet_moment())
        leader.power_off()
        away.rename(cluster.store.path)
        leader.start()
        shipped(cluster, revision)
        found = [at(cluster, moment) for moment in moments[:2]]
        if watched:
            assert found == ["a", "ab"]
        else:
            assert all("The nearest moments that are known are" in refusal for refusal in found)
            assert at(cluster, found[0].split()[-1]) == "abc"


@pytest.mark.parametrize("named", [True, pytest.param(False, marks=long)])
def test_a_quiet_time_before_a_restore_can_be_restored(tmp_path, at, named):
    with Cluster(tmp_path, size=1, backups=SHIPPED, timeouts=QUICK) as cluster:
        first = cluster.form().back_up()
        shipped(cluster, put(cluster, "a"))
        time.sleep(2)
        moment = quiet_moment()
        cluster.order(restore=RestoreOrder(1, *[first.key] * named))
        cluster.settle(generation=2)
        shipped(cluster, put(cluster, "b"))
        assert at(cluster, moment) == "a"
        assert at(cluster, quiet_moment()) == ("b" if named else "ab")
