from dataclasses import replace

from etcd_bootstrap.agent.jobs import compaction
from etcd_bootstrap.rules.duties import compacting
from etcd_bootstrap.rules.model.jobs import CheckCompaction, Job
from tests.support import views
from tests.support.etcd import running

QUOTA = 16 << 20


def test_history_that_grows_by_an_eighth_of_the_quota_with_no_compaction_is_noticed(tmp_path):
    def uncompacted_after(megabytes, **flags):
        for _ in range(megabytes):
            etcd.client.put("key", bytes(1 << 20))
        etcd.client.defragment()  # It commits, so that the size is current.
        status, view = etcd.client.status(), views.whole(1)
        config = replace(views.CONFIG, flags={"quota-backend-bytes": str(QUOTA), **flags})
        disk_state = replace(view.me.disk_state, identity=replace(view.me.identity, config=config))
        view = views.with_me(view, disk_state=disk_state, db_in_use=status.db_in_use)
        view = replace(view, revision=status.revision, jobs=jobs)
        if duty := compacting.check(view):
            jobs[CheckCompaction] = Job().after(duty, compaction.check(etcd.client, duty, view))
        return compacting.uncompacted(view)

    with running(tmp_path) as (etcd,):
        jobs = {}
        assert not uncompacted_after(1)
        assert uncompacted_after(2)
        etcd.client.compact(etcd.client.status().revision)
        assert not uncompacted_after(2)
        assert uncompacted_after(3)
        assert not uncompacted_after(0, **{"auto-compaction-retention": "1h"})
