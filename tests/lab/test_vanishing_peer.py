"""A peer that vanishes in the middle of a long answer, as a hash of 8 GB is."""

import threading
from concurrent.futures import ThreadPoolExecutor

from etcd_bootstrap.agent.instructions import Contexts
from etcd_bootstrap.agent.serve import listener, peers
from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.etcd.tls import TlsFiles
from etcd_bootstrap.formats.machine import Machine
from tests.support.pki import PEER_NAME, Pki


def test_it_does_not_hold_up_the_agent_that_asked(lab, tmp_path):
    asker, other = lab.client("asker", "10.0.0.5"), lab.client("other", "10.0.1.5")
    machine, tls, over = Machine("other", "10.0.1.5"), TlsFiles(tmp_path), threading.Event()
    tls.write(Pki().keys())
    contexts = Contexts(tls.admin_context(), *map(tls.peer_context, (False, True)), PEER_NAME, 0)

    def vanish(*_):
        lab.network.partition([asker], [other])
        over.wait()
        return listener.Reply(200)

    door = peers.PeerDoor(lambda: contexts)
    other.call(listener.listen, [machine.host], machine.ports.agent, vanish, door)
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(asker.call, peers.Peer(machine).get, contexts, "/", 90)
        try:
            assert isinstance(asked.exception(45), AgentError)
        finally:
            lab.network.heal()
            over.set()
