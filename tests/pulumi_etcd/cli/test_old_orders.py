from dataclasses import replace

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.orders import Orders, RestoreOrder
from etcd_bootstrap.formats.status import Status
from pulumi_etcd.cli.ordering import give
from pulumi_etcd.cli.target import Target


def test_an_order_on_a_store_that_went_back_repeats_none_of_the_old_ones(tmp_path):
    target = Target("main", {"url": tmp_path.as_uri()})
    old, status = (
        Orders(2, restore=RestoreOrder(1)),
        Status("a", 1.0, "", "", orders=7, paused=True),
    )
    target.store.write("orders.json", documents.dump(old))
    target.store.write("status/a.json", documents.dump(status))
    give(target, "a backup", lambda orders: replace(orders, backup=orders.serial))
    assert target.orders() == Orders(8, paused=True, backup=8)
