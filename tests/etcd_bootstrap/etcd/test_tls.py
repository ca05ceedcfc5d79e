import dataclasses
import os
import socket
import ssl
import stat
import threading

import pytest
from cryptography import x509

from etcd_bootstrap.errors import FormatError
from etcd_bootstrap.etcd.tls import TlsFiles, expiry
from etcd_bootstrap.formats.settings import Pair
from tests.support.pki import Authority, Pki


def written(folder, keys, group=None):
    tls = TlsFiles(folder)
    tls.write(keys, group)
    return tls


def accepts(server, client):
    """Whether the server's side of a handshake succeeds."""
    near, far = socket.socketpair()

    def dial():
        try:
            with client.wrap_socket(near) as secured:
                secured.recv(1)
        except OSError:
            pass

    thread = threading.Thread(target=dial)
    thread.start()
    try:
        server.wrap_socket(far, server_side=True).close()
    except ssl.SSLError:
        return False
    finally:
        thread.join()
    return True


def test_peers_under_an_intermediate_trust_each_other_and_not_its_siblings(tmp_path):
    root = Authority("root")
    ours, theirs = (Pki(peer_ca=Authority(name, root)) for name in ("ours", "theirs"))
    server = written(tmp_path / "a", ours.keys()).peer_context(server_side=True)
    assert accepts(server, written(tmp_path / "b", ours.keys()).peer_context(server_side=False))
    stranger = dataclasses.replace(theirs.keys(), peer_ca=ours.peer_ca.cert)
    assert not accepts(server, written(tmp_path / "c", stranger).peer_context(server_side=False))


def test_etcds_group_reads_what_etcd_needs_and_nobody_else_reads_anything(tmp_path):
    tls = written(tmp_path / "tls", Pki().keys(), os.getgid())
    modes = {path: stat.S_IMODE(path.stat().st_mode) for path in tls.folder.iterdir()}
    assert modes == {
        **dict.fromkeys([tls.client_ca, tls.peer_ca, tls.server_cert, tls.peer_cert], 0o640),
        tls.token_key: 0o640,
        **dict.fromkeys([tls.admin_cert, tls.admin_key], 0o600),
    }


def test_keys_that_do_not_load_leave_the_old_files(tmp_path):
    pki = Pki()
    tls, new = written(tmp_path, pki.keys()), pki.keys()
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for change, words in (
        ({"peer": Pair(new.peer.cert, new.server.key)}, "peer certificate and key"),
        ({"client_ca": "nonsense"}, "client CA"),
    ):
        with pytest.raises(FormatError, match=words):
            tls.write(dataclasses.replace(new, **change))
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("days", [-1, 30, 40 * 365])
def test_expiry_is_the_earliest_even_deep_in_a_bundle(days):
    pki = Pki(Authority(days=20000), Authority(days=20000))
    first = Authority(days=days).cert
    keys = dataclasses.replace(pki.keys(days=20000), peer_ca=pki.peer_ca.cert + first)
    end = x509.load_pem_x509_certificate(first.encode()).not_valid_after_utc
    assert expiry(keys) == end.timestamp()
