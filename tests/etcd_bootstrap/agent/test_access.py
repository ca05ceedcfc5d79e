"""Revoked certificates, passwords and rights, with real agents and real etcd."""

import contextlib
import http.client
import ssl
from dataclasses import replace

import pytest

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd import der
from etcd_bootstrap.etcd.client import Client, Rejected
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.orders import RestoreOrder
from etcd_bootstrap.formats.settings import Access, Grant, Keys, Revoked
from etcd_bootstrap.host import files
from tests.support.cluster import Cluster
from tests.support.etcdctl import Watch
from tests.support.pki import client_context


def serial(pair):
    return der.serials(pair.cert)[0]


def context(cluster, pair):
    return client_context(cluster.pki.client_ca.cert + cluster.pki.peer_ca.cert, **vars(pair))


def connected(cluster, node, pair):
    port = node.machine.ports.client
    return contextlib.closing(Client("127.0.0.1", port, context(cluster, pair), 20))


def is_served(cluster, port, pair, path="/version"):
    link = http.client.HTTPSConnection("127.0.0.1", port, context=context(cluster, pair))
    with contextlib.closing(link), contextlib.suppress(ssl.SSLError, ConnectionError):
        link.request("GET", path)
        return link.getresponse().status == 200
    return False


def served_by(cluster, pair):
    return [is_served(cluster, node.machine.ports.client, pair) for node in cluster.nodes]


def keys_of(cluster):
    return documents.load(Keys, (cluster.root / "keys.json").read_bytes())


def give(cluster, keys):
    files.write(cluster.root / "keys.json", documents.dump(keys))
    return documents.digest(keys)


def revoke(cluster, access, **changes):
    etcd = replace(cluster.settings.etcd, revocations=cluster.settings.etcd.revocations + 1)
    cluster.publish(access=access, etcd=etcd, **changes)


def test_a_removed_clients_certificate_watch_and_password_all_stop_working(tmp_path):
    app = Grant("app", write=("",))
    grants = (app, Grant("gone", read=("",), password_id="id"))
    with Cluster(tmp_path, auth=grants) as cluster:
        give(cluster, replace(keys_of(cluster), passwords={"id": "secret"}))
        gone, other = (cluster.pki.client_ca.issue("") for _ in range(2))
        node = cluster.form().nodes[0]
        login = "--user=gone:secret"
        with Watch(tmp_path, node.machine.client_url, cluster.pki, gone, login) as watch:
            with node.client("app") as client:
                cluster.until(lambda: client.put("before", b"x") and "before" in watch.text)
            assert all(served_by(cluster, gone))

            # A pause holds up the roll, and the certificate is refused all the same.
            cluster.order(paused=True)
            revoke(cluster, Access((Revoked(serial(gone)),)), auth=(app,))
            cluster.until(lambda: not any(served_by(cluster, gone)))
            with cluster.writer() as writer:
                cluster.order(paused=False)
                cluster.settle()
            writer.assert_nothing_lost()
            with node.client("app") as client:
                client.put("after", b"x")
            with connected(cluster, node, other) as client, pytest.raises(Rejected, match="failed"):
                client.log_in("gone", "secret")

            node.power_off()
            node.wipe()
            node.start()
            cluster.settle()
            assert served_by(cluster, gone) == [False] * 3 and all(served_by(cluster, other))
            assert "after" not in watch.text


def test_the_members_old_certificates_are_refused_only_once_all_have_new_ones(tmp_path):
    with Cluster(tmp_path) as cluster:
        old, new = keys_of(cluster.form()), cluster.pki.keys()
        late, *prompt = cluster.nodes

        def admitted():
            return [
                is_served(cluster, port, pair, path)
                for ports in (node.machine.ports for node in prompt)
                for port, pair, path in (
                    (ports.client, old.admin, "/version"),
                    (ports.client, old.server, "/version"),
                    (ports.peer, old.peer, "/members"),
                    (ports.agent, old.peer, "/v1/report"),
                )
            ]

        clients = (Revoked(serial(old.admin), 1), Revoked(serial(old.server), 1))
        with cluster.writer() as writer:
            late.kill_agent()
            revoke(cluster, Access(clients, (Revoked(serial(old.peer), 1),)), keys="new")
            # As from a secret service that still gives the old keys.
            for node in prompt:
                cluster.until(lambda: "successors" in str(node.status.troubles))  # noqa: B023
            give(cluster, new)
            for node in prompt:
                node.says("I need new etcd settings")
            assert all(admitted())
            late.start()
            cluster.settle()
        writer.assert_nothing_lost()
        assert not any(admitted())
        assert is_served(cluster, late.machine.ports.agent, new.peer, "/v1/report")


def test_restored_data_serves_no_client_until_the_rights_are_the_declared_ones(tmp_path):
    with Cluster(tmp_path, size=1) as cluster:
        pair, (node,) = cluster.pki.client_ca.issue("app"), cluster.form().nodes
        backup = cluster.back_up()
        access = Access(client_serials=(serial(pair),))
        cluster.publish(auth=(Grant("app", write=("app/",)),), access=access)
        cluster.settle()
        (node.home / "hold_auth").touch()
        cluster.order(restore=RestoreOrder(1, backup.key))
        cluster.until(lambda: node.status.generation == 2 and node.status.serving)
        node.says("I refuse the clients")
        assert served_by(cluster, pair) == [False] and not cluster.progress().done
        (node.home / "hold_auth").unlink()
        cluster.settle(generation=2)
        with connected(cluster, node, pair) as client:
            client.put("app/key", b"x")
            with pytest.raises(Rejected, match="permission denied"):
                client.put("other", b"x")


def test_a_client_that_is_logged_in_goes_on_after_a_restart_and_a_restore(tmp_path):
    grants = (Grant("app", write=("",), password_id="id"),)
    # etcd's flag for tokens cannot quote these characters.
    with Cluster(tmp_path / "a,b=c", size=1, auth=grants) as cluster:
        give(cluster, replace(keys_of(cluster), passwords={"id": "secret"}))
        (node,) = cluster.form().nodes
        backup = cluster.back_up()

        def writes():
            with contextlib.suppress(EtcdError):
                return client.put("key", b"x")

        with node.client() as admin:
            for _ in range(200):  # The login then comes well after the end of the restored log.
                admin.put("key", b"x")
        with connected(cluster, node, cluster.pki.client_ca.issue("")) as client:
            client.log_in("app", "secret")
            node.kill_etcd()
            cluster.until(writes)
            cluster.order(restore=RestoreOrder(1, backup.key))
            cluster.settle(generation=2)
            cluster.until(writes, 30)
