import pytest

from pulumi_etcd.vsphere.vcenter import MACHINE, vim
from tests.support.vcenter.fixtures import vcenter
from tests.support.vcenter.simulator import disk, finish

__all__ = ["vcenter"]


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("pulumi_etcd.vsphere.timeouts.POLL", 0.01)


@pytest.fixture
def folder(vcenter):
    return vcenter.add_folder()


@pytest.fixture
def props(vcenter, folder):
    """What each of the component's dynamic resources is given."""
    return {"name": "it", "owner": "main", "address": vcenter.address(folder), "timeout": 0}


@pytest.fixture
def add_member(vcenter, folder):
    def add(name, data_disk=False):
        vm = vcenter.add_vm(name, {MACHINE: "old"}, [], folder)
        if data_disk:
            finish(vm.ReconfigVM_Task(vim.vm.ConfigSpec(deviceChange=[disk(1, 1)])))
        return vm

    return add
