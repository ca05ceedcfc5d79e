import base64
from dataclasses import replace

import pytest

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.formats.settings import EtcdConfig, Settings
from etcd_bootstrap.platforms.self_hosted import Secrets
from etcd_bootstrap.platforms.vsphere import guestinfo
from pulumi_etcd.vsphere.delivery import DeliveryProvider, PublicationProvider
from tests.support.vcenter import simulator
from tests.support.vcenter.guests import KEYS, guest

DELIVERY, PUBLICATION = DeliveryProvider(), PublicationProvider()
SECRETS = documents.dump(Secrets(KEYS, "id", "the-buckets-secret")).decode()


def settings(**storage_ids):
    members = tuple(Machine(name, "", storage_id) for name, storage_id in storage_ids.items())
    return documents.dump(Settings("main", 3, EtcdConfig("3.5.30"), members=members)).decode()


def read(vm, key):
    return base64.b64decode(simulator.extra_config(vm).get(key, "")).decode("latin-1")


@pytest.fixture
def vm(add_member):
    return add_member("b")


@pytest.fixture
def delivery(vcenter, vm, props):
    login = documents.dump(vcenter.login).decode()
    return {**props, "member": "b", "vm": vm.config.uuid, "secrets": SECRETS, "discovery": login}


@pytest.fixture
def agent(vcenter, vm, tmp_path, monkeypatch):
    platform = guest(vcenter, vm, tmp_path, monkeypatch)
    with pytest.raises(PlatformError, match="not set yet"):
        platform.settings()
    return platform


def test_only_the_guest_can_read_what_is_delivered(vm, agent, delivery):
    DELIVERY.create(delivery)
    assert agent.keys(None) == KEYS
    visible = read(vm, guestinfo.SEALED) + str(simulator.extra_config(vm))
    for secret in (KEYS.peer.key.splitlines()[1], "the-buckets-secret", simulator.PASSWORD):
        assert secret not in visible


def test_a_guest_that_never_starts_fails_with_what_to_check(delivery):
    with pytest.raises(RuntimeError, match=r"agent of b has not started.*open-vm-tools"):
        DELIVERY.create(delivery)


def test_a_successor_gets_the_settings_in_force(vcenter, add_member, props, agent, delivery):
    entries = {guestinfo.SETTINGS: b"in force", guestinfo.RETIRED: b"disk"}
    vcenter.set(add_member("c"), {key: guestinfo.encode(value) for key, value in entries.items()})
    add_member("a")
    DELIVERY.create(delivery)
    assert (agent.settings(), guestinfo.read(guestinfo.RETIRED)) == (b"in force", b"disk")


def test_a_vm_that_is_off_does_not_hold_up_a_renewal(vcenter, vm, agent, delivery):
    made = DELIVERY.create(delivery).outs
    vcenter.set(vm, {guestinfo.RECIPIENT: ""})
    renewed = replace(KEYS, peer_name="renewed")
    DELIVERY.update("it", made, {**delivery, "secrets": documents.dump(Secrets(renewed))})
    assert agent.keys(None) == renewed


def test_a_refresh_notices_a_guest_with_a_new_key_pair(vcenter, vm, agent, delivery):
    made = DELIVERY.create(delivery).outs
    assert DELIVERY.read("it", made).id == "it"
    vcenter.set(vm, {guestinfo.RECIPIENT: guestinfo.encode(b"another")})
    assert DELIVERY.read("it", made).id == ""


def test_settings_reach_the_leavers_and_no_stranger(vcenter, folder, add_member, props):
    staying, leaving = add_member("a"), add_member("b")
    strangers = [vcenter.add_vm("other", {}, [], folder), vcenter.add_vm("a")]
    PUBLICATION.create({**props, "settings": settings(a="1")})
    published = [read(vm, guestinfo.SETTINGS) for vm in (staying, leaving, *strangers)]
    assert published == [settings(a="1"), settings(a="1"), "", ""]


def test_a_disk_is_retired_when_its_member_gets_another_not_when_it_leaves(vm, props):
    outs = PUBLICATION.create({**props, "settings": settings(a="1", b="2", c="3")}).outs
    for storage_ids in ({"a": "4", "b": "2"}, {"a": "5", "b": "2"}):
        outs = PUBLICATION.update("it", outs, {**props, "settings": settings(**storage_ids)}).outs
    assert read(vm, guestinfo.RETIRED) == "1 4"


def test_settings_that_were_changed_by_hand_are_put_back_after_a_refresh(vcenter, vm, props):
    news = {**props, "settings": settings(b="1")}
    outs = PUBLICATION.create(news).outs
    assert not PUBLICATION.diff("it", PUBLICATION.read("it", outs).outs, news).changes
    vcenter.set(vm, {guestinfo.SETTINGS: ""})
    assert PUBLICATION.diff("it", PUBLICATION.read("it", outs).outs, news).changes
