"""The order of the commands. tests/lab/test_interface.py runs them against systemd-networkd."""

import ipaddress

from etcd_bootstrap.platforms.aws import interface


def test_the_link_is_left_alone_while_networkd_reconfigures_it(tmp_path, monkeypatch):
    (tmp_path / "netif").mkdir()
    (tmp_path / "netif/state").touch()
    programs = []
    monkeypatch.setattr(interface, "SYSTEMD", tmp_path)
    monkeypatch.setattr(interface, "_run", lambda program, *_: programs.append(program))
    link = interface.Link("eth1", "0a:00:00:00:00:01", ipaddress.IPv4Interface("10.0.0.6/24"), 1500)
    interface.route(link, (2380, 2382))
    assert (set(programs[:-1]), programs[-1]) == ({"ip"}, "networkctl")
