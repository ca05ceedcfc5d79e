import base64
import bz2
import os
from dataclasses import replace

import pytest

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats.machine import Existence, Machine
from etcd_bootstrap.formats.settings import EtcdConfig, Settings, Topology
from etcd_bootstrap.platforms import disk
from etcd_bootstrap.platforms.self_hosted import Secrets
from etcd_bootstrap.platforms.vsphere import guestinfo
from tests.support.pki import Pki
from tests.support.vcenter import simulator
from tests.support.vcenter.guests import KEYS, TAGS, deliver, elastic_guest, guest

MEMBERS = tuple(Machine(f"main-{n}", f"10.0.0.{n}", f"disk{n}") for n in range(3))
STABLE = Settings("main", 3, EtcdConfig("3.5.30"), members=MEMBERS)
NAMES = tuple(Machine(member.name, "") for member in MEMBERS)
ELASTIC = replace(STABLE, topology=Topology.ELASTIC, members=NAMES)


@pytest.fixture
def vm(vcenter):
    return vcenter.add_vm("main-1", TAGS, ["10.0.0.101"], vcenter.add_folder())


@pytest.fixture
def stable(vcenter, vm, tmp_path, monkeypatch):
    platform = guest(vcenter, vm, tmp_path, monkeypatch, disk="disk1")
    deliver(vcenter, vm, tmp_path, Secrets(KEYS))
    return platform


@pytest.fixture
def elastic(vcenter, vm, tmp_path, monkeypatch):
    return elastic_guest(vcenter, vm, tmp_path, monkeypatch)


def put(vcenter, vm, key, data):
    vcenter.set(vm, {key: guestinfo.encode(data)})


def test_a_new_vm_offers_its_certificate_even_when_the_store_is_asked_first(
    vcenter, vm, tmp_path, monkeypatch
):
    store = f"s3://bucket?endpoint=https://{vcenter.server}"
    platform = guest(vcenter, vm, tmp_path, monkeypatch, store)
    (tmp_path / "recipient.pem").unlink()
    with pytest.raises(PlatformError, match="sealed is not set yet: `pulumi up` delivers it"):
        platform.store.read("orders.json")
    offered = base64.b64decode(simulator.extra_config(vm)[guestinfo.RECIPIENT])
    assert offered.startswith(b"-----BEGIN CERTIFICATE") and b"KEY-----" not in offered
    assert (tmp_path / "recipient.pem").stat().st_mode & 0o777 == 0o600


def test_new_keys_are_taken_and_those_for_another_vm_cannot_be_opened(
    vcenter, vm, stable, tmp_path
):
    assert stable.keys(STABLE) == KEYS
    renewed = Pki().keys()
    deliver(vcenter, vm, tmp_path, Secrets(renewed))
    assert stable.keys(STABLE) == renewed
    deliver(vcenter, vm, tmp_path, Secrets(KEYS))
    (tmp_path / "recipient.pem").unlink()
    with pytest.raises(PlatformError, match=r"openssl failed: .*decrypt"):
        stable.keys(STABLE)


def test_what_was_delivered_outlives_a_host_that_forgets_it(vcenter, vm, stable):
    put(vcenter, vm, guestinfo.SETTINGS, b'{"a": "|22 \\n"}')
    assert stable.settings() == b'{"a": "|22 \\n"}'
    vcenter.set(vm, dict.fromkeys([guestinfo.SETTINGS, guestinfo.SEALED, guestinfo.RECIPIENT], ""))
    assert (stable.keys(STABLE), stable.settings()) == (KEYS, b'{"a": "|22 \\n"}')
    assert guestinfo.RECIPIENT in simulator.extra_config(vm)


def test_tools_that_fail_are_not_an_unset_key(vcenter, vm, stable, monkeypatch, tmp_path):
    vcenter.destroy(vm)
    with pytest.raises(PlatformError, match="failed: Unknown command"):
        stable.look_up(STABLE, ["disk0"])
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    with pytest.raises(PlatformError, match="install open-vm-tools"):
        stable.look_up(STABLE, ["disk0"])


def test_a_stable_member_is_held_by_the_disk_that_it_has_not_the_one_declared(stable, monkeypatch):
    stale = replace(STABLE, members=(replace(MEMBERS[1], storage_id="its-old-disk"),))
    assert stable.me(stale).storage_id == "disk1"
    asked = []
    monkeypatch.setattr(disk, "mount", lambda devices, target: asked.extend(devices))
    stable.prepare(stale)
    assert asked == ["/dev/disk/by-id/wwn-0xdisk1"]


def test_a_member_that_is_to_leave_keeps_its_address(stable):
    me = stable.me(STABLE)
    assert stable.me(replace(STABLE, members=MEMBERS[:1])) == me


def test_only_a_disk_that_pulumi_has_retired_is_gone(vcenter, vm, stable):
    assert stable.look_up(STABLE, ["old", "newer-than-my-settings"]) == {}
    put(vcenter, vm, guestinfo.RETIRED, b"older old")
    assert stable.look_up(STABLE, ["old", "newer-than-my-settings"]) == {"old": Existence.DESTROYED}


def test_an_elastic_vm_exists_until_it_is_deleted(vcenter, vm, elastic):
    off = vcenter.add_vm("main-0", TAGS, [], vm.parent, on=False)
    untagged = vcenter.add_vm("main-2", {}, [], vm.parent)
    storage_ids = [one.config.instanceUuid for one in (off, untagged)]
    assert list(elastic.look_up(ELASTIC, storage_ids).values()) == [
        Existence.EXISTS,
        Existence.EXISTS,
    ]
    vcenter.destroy(off)
    assert list(elastic.look_up(ELASTIC, storage_ids).values()) == [
        Existence.NOT_FOUND,
        Existence.EXISTS,
    ]


def test_a_listing_without_this_vm_proves_nothing(vcenter, vm, elastic):
    simulator.finish(vcenter.add_folder().MoveIntoFolder_Task([vm]))
    for ask in (lambda: elastic.machines(ELASTIC), lambda: elastic.look_up(ELASTIC, ["other"])):
        with pytest.raises(PlatformError, match="does not list this VM"):
            ask()


def test_a_declared_host_is_used_in_place_of_the_guests_address(vm, elastic):
    named = replace(ELASTIC, members=(Machine("main-1", "main-1.example.test"),))
    assert [m.host for m in elastic.machines(named)] == [elastic.me(named).host]
    assert elastic.me(named).host == "main-1.example.test"
    assert elastic.me(named).storage_id == vm.config.instanceUuid


def test_a_vm_that_still_has_its_address_needs_no_vcenter_to_know_itself(vcenter, vm, elastic):
    vcenter.set(vm, {"SET.guest.ipAddress": "127.0.0.1"})
    me = elastic.me(ELASTIC)
    vcenter.misbehave()
    assert elastic.me(ELASTIC) == me
    vcenter.misbehave(times=0)


def test_the_status_reaches_guestinfo_when_the_store_is_down(vcenter, vm, tmp_path, monkeypatch):
    platform = guest(vcenter, vm, tmp_path, monkeypatch, f"file://{tmp_path}/unmounted/main")
    with pytest.raises(PlatformError, match="nothing is mounted"):
        platform.publish("main-1", b'{"sentence": "it\'s $HOME"}')
    published = simulator.extra_config(vm)[guestinfo.STATUS]
    assert base64.b64decode(published) == b'{"sentence": "it\'s $HOME"}'


def test_the_bundle_is_joined_from_its_pieces(vcenter, vm, stable):
    bundle = os.urandom(70_000)
    packed = bz2.compress(bundle)
    put(vcenter, vm, guestinfo.AGENT.format(0), packed[:45_000])
    with pytest.raises(PlatformError, match="a piece is missing"):
        list(stable.bundle(""))
    put(vcenter, vm, guestinfo.AGENT.format(1), packed[45_000:])
    assert b"".join(stable.bundle("")) == bundle


def test_what_the_host_forgets_is_put_back_for_pulumi_to_find(vcenter, vm, stable):
    given = {guestinfo.SETTINGS: b"{}", guestinfo.RETIRED: b"disk9"}
    for key, value in given.items():
        put(vcenter, vm, key, value)
    stable.settings()
    vcenter.set(vm, dict.fromkeys(given, ""))
    assert stable.look_up(STABLE, ["disk9"]) == {"disk9": Existence.DESTROYED}
    stable.settings()
    assert {key: guestinfo.decode(simulator.extra_config(vm)[key]) for key in given} == given
