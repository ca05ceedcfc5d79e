from dataclasses import replace

from etcd_bootstrap.formats.orders import Orders
from etcd_bootstrap.formats.settings import BackupPolicy
from etcd_bootstrap.rules.duties import compacting, shipping
from etcd_bootstrap.rules.duties.due import duties
from etcd_bootstrap.rules.model.jobs import CompactEarly, Job, ReconcileAuth, Ship
from tests.support import views

QUOTA = 2 << 30
LEADER = views.whole(1)
SHIPPING = replace(
    LEADER, settings=replace(LEADER.settings, backups=BackupPolicy(continuous=True, copy_to="x"))
)


def test_an_agent_on_trial_ships_the_log_and_changes_nothing_else():
    assert ReconcileAuth in map(type, duties(SHIPPING))
    assert list(map(type, duties(views.with_me(SHIPPING, agent_on_trial=True)))) == [Ship]


def test_nothing_is_pruned_from_the_second_store_in_a_pause():
    assert shipping.copy(SHIPPING).may_prune
    assert not shipping.copy(views.with_me(SHIPPING, orders=Orders(paused=True))).may_prune


def test_early_compaction_follows_growth_and_is_not_put_off_by_data_that_has_gone():
    def due(share, left):
        config = replace(views.CONFIG, flags={"auto-compaction-retention": "1h"})
        disk_state = replace(
            LEADER.me.disk_state, identity=replace(LEADER.me.identity, config=config)
        )
        view = views.with_me(LEADER, disk_state=disk_state, db_in_use=int(share * QUOTA))
        jobs = {CompactEarly: Job(result=int(left * QUOTA))}
        return compacting.compact_early(replace(view, revision=1100, jobs=jobs))

    assert (due(0.69, 0), due(0.71, 0)) == (None, CompactEarly(1000))
    assert (due(0.8, 0.75), due(0.86, 0.75)) == (None, CompactEarly(1000))
    assert due(0.1, 0.92) == CompactEarly(None)
