"""What an agent makes of a store whose settings or orders go back, or are garbage."""

from dataclasses import replace

import pytest

from etcd_bootstrap.agent.instructions import InstructionSource
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.orders import Orders, RestoreOrder
from etcd_bootstrap.formats.settings import Boot, EtcdConfig, Grant, Settings
from etcd_bootstrap.platforms.local import Local
from tests.support.pki import Authority, Pki


class Machine:
    def __init__(self, folder):
        (folder / "store").mkdir()
        (folder / "keys.json").write_bytes(documents.dump(Pki().keys()))
        url = (folder / "store").as_uri()
        self.platform = Local(Boot("a", "local", "a-0", url, "", {"port": "1"}, home=str(folder)))
        self.store = self.platform.store
        self.reboot()

    def reboot(self):
        self.source = InstructionSource(self.platform, None, lambda: None)
        self.source.refresh()

    def reads(self, key, document):
        self.store.write(key, document if isinstance(document, bytes) else documents.dump(document))
        self.source.refresh()

    def size_after(self, serial, size):
        self.reads("settings.json", Settings("a", size, EtcdConfig("3.6.14"), serial=serial))
        return self.source.latest.settings.size


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_older_settings_are_not_taken_even_after_a_reboot(machine):
    assert [machine.size_after(5, 3), machine.size_after(4, 1)] == [3, 3]
    machine.reboot()
    assert machine.source.latest.settings.size == 3
    assert "settings.json has gone back" in machine.source.error
    assert machine.size_after(6, 1) == 1 and not machine.source.error


def test_the_first_releases_settings_are_taken_and_so_are_any_after_them(machine):
    assert [machine.size_after(*both) for both in ((5, 3), (0, 5), (2, 7))] == [3, 5, 7]


@pytest.mark.parametrize("garbage", [b"", b"null", b'{"format": 1, "ser'])
def test_garbage_changes_nothing_and_is_named_with_its_remedy(machine, garbage):
    machine.size_after(5, 3)
    machine.reads("orders.json", Orders(2, paused=True))
    for key in ("settings.json", "orders.json"):
        machine.reads(key, garbage)
    machine.reboot()
    source = machine.source
    assert source.latest.settings.size == 3 and source.orders.paused
    assert "settings.json" in source.error and "`pulumi up`" in source.error
    assert "orders.json" in source.orders_error and "`pulumi-etcd resume`" in source.orders_error


@pytest.mark.parametrize("paused", [True, False])
def test_orders_that_go_back_neither_restore_nor_start_or_end_a_pause(machine, paused):
    present = Orders(7, paused)
    machine.reads("orders.json", replace(present, restore=RestoreOrder(2)))
    machine.reads("orders.json", Orders(3, not paused, restore=RestoreOrder(1, "nothing")))
    machine.reboot()
    assert machine.source.orders == present and "orders.json" in machine.source.orders_error
    machine.store.delete("orders.json")
    machine.source.refresh()
    assert machine.source.orders == present
    machine.reads("orders.json", Orders(8, not paused))
    assert machine.source.orders.paused != paused and not machine.source.orders_error


def test_certificates_from_a_clock_that_was_ahead_wait_and_the_old_ones_stay(machine, tmp_path):
    machine.size_after(1, 3)
    working = machine.source.tls.server_cert.read_text()
    keys = machine.source.latest.keys
    authority = Authority()
    early = replace(keys, client_ca=authority.cert, server=authority.issue("a", ["a"], ahead=1200))
    (tmp_path / "keys.json").write_bytes(documents.dump(early))
    machine.reads("settings.json", Settings("a", 3, EtcdConfig("3.6.14"), keys="new", serial=2))
    assert "the clock of the computer that issued it was ahead" in machine.source.error
    assert machine.source.tls.server_cert.read_text() == working


def test_a_revocation_list_that_is_lost_or_cut_short_is_written_again(machine):
    machine.size_after(1, 3)
    files = machine.source.tls.client_crl, machine.source.tls.peer_crl
    whole = [file.read_bytes() for file in files]
    files[0].unlink()
    files[1].write_bytes(whole[1][:9])
    machine.source.refresh()
    assert [file.read_bytes() for file in files] == whole


def test_keys_are_read_again_until_they_have_the_password_that_the_settings_name(machine, tmp_path):
    auth = (Grant("app", password_id="id"),)
    machine.reads("settings.json", Settings("a", 3, EtcdConfig("3.6.14"), auth=auth))
    assert machine.source.latest.settings.auth == auth
    keys = replace(machine.source.latest.keys, passwords={"id": "secret"})
    (tmp_path / "keys.json").write_bytes(documents.dump(keys))
    machine.source.refresh()
    assert machine.source.latest.keys == keys
