import socket
from types import SimpleNamespace

import pytest

from etcd_bootstrap.net import routes


@pytest.fixture
def network(monkeypatch):
    """A host with eight addresses, none of which answers, on a clock of the test's."""
    state = SimpleNamespace(now=0.0, error=socket.timeout("timed out"))

    def dial(address, wait):
        state.now += wait
        raise state.error

    found = [(0, 0, 0, "", (f"192.0.2.{n}", 443)) for n in range(8)]
    fake = {"getaddrinfo": lambda *_, **__: found, "create_connection": dial, "SOCK_STREAM": 1}
    monkeypatch.setattr(routes, "socket", SimpleNamespace(**fake))
    monkeypatch.setattr(routes, "time", SimpleNamespace(monotonic=lambda: state.now))
    monkeypatch.setattr(routes, "_failing", {})
    return state


def fail(times):
    for _ in range(times):
        with pytest.raises(OSError):
            routes.connect(("s3.test", 443), 10)


def test_many_addresses_take_one_timeout_and_only_lasting_silence_is_a_missing_route(network):
    fail(5)
    assert (round(network.now), routes.unreachable_hosts()) == (50, "")
    fail(1)
    assert routes.unreachable_hosts().startswith("this machine has no route to s3.test (timed out)")


def test_a_refusal_shows_that_there_is_a_route_and_old_failures_are_forgotten(network):
    fail(6)
    network.now += 60
    fail(1)
    assert routes.unreachable_hosts() == ""
    fail(5)
    network.error = ConnectionRefusedError()
    fail(1)
    assert routes.unreachable_hosts() == ""
