import http.client
import socket

import pytest

from etcd_bootstrap.agent.serve import listener
from tests.support.ports import free_ports


@pytest.fixture
def port(tmp_path):
    (tmp_path / "file").write_bytes(b"0123456789" * 300_000)

    def route(path, headers):
        body = tmp_path / "file" if path == "/file" else f"{path} {headers.get('caller')}".encode()
        return listener.Reply(200, body)

    (port,) = free_ports(1)
    listener.listen(["127.0.0.1"], port, route)
    return port


def said_to(port, request):
    with socket.create_connection(("127.0.0.1", port), 30) as link:
        link.sendall(request)
        return link.makefile("rb").read()


def test_one_connection_carries_many_requests(port):
    link = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    link.connect()
    link.auto_open = 0
    link.request("GET", "/file")
    assert link.getresponse().read() == b"0123456789" * 300_000
    link.request("GET", "/report", headers={"CALLER": "m1"})
    assert link.getresponse().read() == b"/report m1"


@pytest.mark.parametrize("rest", [b"HTTP/1.0\r\n", b"HTTP/1.1\r\nConnection: Close\r\n"])
def test_a_health_checker_that_reads_to_the_end_is_not_kept_waiting(port, rest):
    assert said_to(port, b"GET /health " + rest + b"\r\n").endswith(b"\r\n\r\n/health None")


def test_other_methods_and_other_protocols_are_turned_away_quietly(port, capfd):
    assert said_to(port, b"DELETE / HTTP/1.1\r\n\r\n").startswith(b"HTTP/1.1 501")
    assert b"400" in said_to(port, b"SSH-2.0-OpenSSH\r\n")
    assert said_to(port, b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * 101).startswith(b"HTTP/1.1 431")
    assert capfd.readouterr().err == ""
