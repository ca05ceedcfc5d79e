import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.settings import EtcdConfig, Settings
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.platforms.vsphere import guestinfo
from pulumi_etcd.resources import agent_clock
from pulumi_etcd.vsphere import timeouts
from pulumi_etcd.vsphere.order import RollOrderProvider
from pulumi_etcd.vsphere.turns import TurnProvider
from tests.support.vcenter import simulator

TURN = TurnProvider()


class Cluster:
    """Agents that publish while the turn waits. It gives up after three looks."""

    def __init__(self, vcenter, vms, props, monkeypatch):
        self.vcenter, self.vms = vcenter, vms
        self.olds = {**props, "timeout": 3, "member": "b", "elastic": False, "machine": "old"}
        self.statuses = {
            name: Status(name, 0, "serving", "fine", generation=1, serving=True, voters=tuple(vms))
            for name in vms
        }
        members = tuple(Machine(name, "", f"disk-{name}") for name in vms)
        settings = documents.dump(Settings("main", len(vms), EtcdConfig("3"), members=members))
        for vm in vms.values():
            vcenter.set(vm, {guestinfo.SETTINGS: guestinfo.encode(settings)})
        self.now = 0
        monkeypatch.setattr(timeouts, "time", self)

    def monotonic(self):
        return self.now

    def sleep(self, _):
        self.now += 1
        for name, status in self.statuses.items():
            document = documents.dump(replace(status, time=time.time()))
            self.vcenter.set(self.vms[name], {guestinfo.STATUS: guestinfo.encode(document)})

    def change(self, name, **fields):
        self.statuses[name] = replace(self.statuses[name], **fields)

    def take_turn(self, silent=(), **changes):
        self.sleep(0)
        for name in silent:
            del self.statuses[name]
        news = {**self.olds, "machine": "new", **changes}
        assert TURN.update("it", self.olds, news).outs == news


@pytest.fixture
def make(vcenter, add_member, props, monkeypatch):
    return lambda names: Cluster(
        vcenter, {n: add_member(n, True) for n in names}, props, monkeypatch
    )


@pytest.fixture
def cluster(make):
    return make("abc")


def test_a_vm_may_go_when_all_the_others_serve_whether_or_not_it_does(cluster):
    cluster.change("b", serving=False)
    cluster.take_turn()


def test_it_stays_while_another_member_is_down_and_says_which(cluster):
    cluster.change("c", serving=False, sentence="its disk is full")
    with pytest.raises(RuntimeError, match=r"b keeps its VM while c does not serve \(its disk is"):
        cluster.take_turn()


def test_a_status_from_before_the_turn_does_not_count(cluster):
    with pytest.raises(RuntimeError, match="while a has not said that it serves"):
        cluster.take_turn(silent="a")


def test_a_member_whose_vm_is_deleted_is_still_missed(vcenter, cluster):
    vcenter.destroy(cluster.vms["c"])
    del cluster.statuses["c"]
    with pytest.raises(RuntimeError, match="while c has not said"):
        cluster.take_turn()


def test_powering_a_vm_off_is_the_operators_word(cluster):
    cluster.change("c", serving=False)
    simulator.finish(cluster.vms["b"].PowerOffVM_Task())
    cluster.take_turn()


def test_a_cluster_that_never_formed_can_be_given_other_vms(cluster):
    for name in "abc":
        cluster.change(name, serving=False, generation=0, voters=())
    cluster.take_turn()


def test_the_only_elastic_member_keeps_its_vm(make):
    cluster = make("b")
    cluster.take_turn()
    with pytest.raises(RuntimeError, match="would lose its data"):
        cluster.take_turn(elastic=True)


def test_it_waits_for_a_predecessor_that_pulumi_changed_if_that_can_come_back(cluster):
    cluster.change("a", serving=False)
    with pytest.raises(RuntimeError, match="a does not serve again"):
        cluster.take_turn(machine="old", before={"member": "a", "holder": "disk-a"})
    cluster.take_turn(machine="old", before={"member": "a", "holder": "not-yet-published"})
    for name in "bc":
        cluster.change(name, serving=False)
    cluster.take_turn(machine="old", before={"member": "a", "holder": "disk-a"})


def set_clock(monkeypatch, ahead, monotonic=time.monotonic):
    wrong = SimpleNamespace(time=lambda: time.time() + ahead, monotonic=monotonic)
    monkeypatch.setattr(agent_clock, "time", wrong)


@pytest.mark.parametrize("ahead", [3600, -3600])
def test_a_wrong_clock_on_this_computer_changes_no_turn(cluster, monkeypatch, ahead):
    set_clock(monkeypatch, ahead)
    after_a = {"machine": "old", "before": {"member": "a", "holder": "disk-a"}}
    cluster.take_turn()
    cluster.take_turn(**after_a)
    cluster.change("a", serving=False)
    with pytest.raises(RuntimeError, match=r"a does not serve again.*this computer's clock is"):
        cluster.take_turn(**after_a)


def test_a_clock_that_is_behind_does_not_revive_a_dead_predecessor(vcenter, cluster, monkeypatch):
    set_clock(monkeypatch, -3600)
    last = documents.dump(replace(cluster.statuses.pop("a"), time=time.time() - 3600))
    vcenter.set(cluster.vms["a"], {guestinfo.STATUS: guestinfo.encode(last)})
    with pytest.raises(RuntimeError, match="a does not serve again"):
        cluster.take_turn(machine="old", before={"member": "a", "holder": "disk-a"})


def test_a_predecessor_is_not_waited_for_once_the_others_prove_silent(cluster, monkeypatch):
    set_clock(monkeypatch, 0, monotonic=lambda: 100 * cluster.now)
    cluster.change("a", serving=False)
    cluster.take_turn(silent="bc", machine="old", before={"member": "a", "holder": "disk-a"})
    assert cluster.now == 3


def test_a_turn_is_taken_again_if_its_vm_was_not_replaced_after_it(cluster):
    taken = {**cluster.olds, "machine": "new"}
    assert TURN.diff("it", taken, taken).changes
    assert not TURN.diff("it", cluster.olds, cluster.olds).changes


def test_the_advice_to_power_a_vm_off_is_not_given_where_it_would_cost_the_quorum(cluster):
    cluster.change("c", serving=False)
    with pytest.raises(RuntimeError, match="no quorum without b") as refusal:
        cluster.take_turn()
    assert "power b off" not in str(refusal.value)


def test_a_vm_stays_while_no_other_has_the_settings_for_its_successor(vcenter, cluster):
    for vm in cluster.vms.values():
        vcenter.set(vm, {guestinfo.SETTINGS: ""})
    with pytest.raises(RuntimeError, match="the others have lost the settings"):
        cluster.take_turn()


def test_a_clone_that_never_got_its_data_disk_is_cleared_away_and_no_other_vm(
    vcenter, folder, cluster
):
    simulator.finish(cluster.vms["c"].PowerOffVM_Task())
    vcenter.add_vm("d", folder=folder, on=False)
    for name in "cd":
        props = {**cluster.olds, "member": name}
        assert TURN.diff("it", props, props).changes == (name == "d")
        TURN.update("it", props, props)
    assert sorted(vm.name for vm in folder.childEntity) == list("abc")


def test_the_leader_goes_last_and_the_order_changes_only_for_a_roll(cluster):
    def order(olds, machine):
        news = {**cluster.olds, "machines": dict.fromkeys("abc", machine)}
        return "".join(RollOrderProvider().check({"order": list(olds)}, news).inputs["order"])

    cluster.change("a", leader=True)
    cluster.sleep(0)
    assert [order("", "old"), order("abc", "new"), order("cab", "old")] == ["abc", "bca", "cab"]
