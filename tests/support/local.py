"""A `local` cluster under the real Pulumi engine."""

from __future__ import annotations

import contextlib
import http.client
import signal
import ssl
import sys
from pathlib import Path

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.etcd.client import Client
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.status import Status
from pulumi_etcd.local import keeper
from tests.support.engine import Stack
from tests.support.pki import client_context
from tests.support.ports import free_ports
from tests.support.waiting import wait_for
from tests.support.writer import Writer
from tools import loopback
from tools.etcd import etcd, link_for_tests

PROGRAM = """
from pulumi_etcd import local

for name, output in local.EtcdCluster("main", args).outputs.items():
    pulumi.export(name, output)
"""


class LocalCluster:
    """One cluster, `main`, with one client, `app`. Leaving `with` ends every process of it."""

    def __init__(self, folder, **args):
        version = etcd().name
        link_for_tests()
        self.stack = Stack(Path(folder, "project"), PROGRAM)
        self.root = Path(folder, "data", "main")
        self.args = {
            "clients": ["app"],
            "data_dir": str(self.root.parent),
            "base_port": free_ports(25)[0],
            **({} if version == str(versions.DEFAULT) else {"version": version}),
            **args,
        }
        self.outputs = {}

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if kind:
            for log in sorted(self.root.glob("agents/*/agent.log")):
                print(f"--- {log}", *log.read_text().splitlines()[-40:], sep="\n")
        power_off(self.root)

    def up(self, check=True, **changes):
        """Each change stays for later runs. None removes an argument."""
        self.args.update(changes)
        run = self.stack.up(self.args, check=check)
        if run.code == 0:
            self.outputs = self.stack.outputs()
        return run

    def refusal(self, **changes):
        """What a preview of these changes says as it fails."""
        run = self.stack.preview({**self.args, **changes}, check=False)
        assert run.code != 0, run.text
        return run.text

    def context(self, client="app"):
        return client_context(self.outputs["ca_cert"], **self.outputs["clients"][client])

    def client(self, client="app", index=0):
        port = self.args["base_port"] + 5 * index
        return contextlib.closing(Client("127.0.0.1", port, self.context(client), 20))

    def admits(self, context):
        """Whether the first member answers a new connection. It needs no rights."""
        link = http.client.HTTPSConnection("127.0.0.1", self.args["base_port"], context=context)
        with contextlib.closing(link), contextlib.suppress(ssl.SSLError, ConnectionError):
            link.request("GET", "/version")
            return link.getresponse().status == 200
        return False

    def command(self, *arguments, check=True):
        """`pulumi-etcd`, as a process in the stack's folder."""
        program = Path(sys.executable).with_name("pulumi-etcd")
        return self.stack.execute(program, *arguments, check=check)

    def writer(self):
        return Writer(lambda: self.outputs["endpoints"], self.context())

    def statuses(self):
        paths = sorted(self.root.glob("store/status/*.json"))
        return {path.stem: documents.load(Status, path.read_bytes()) for path in paths}

    def pids(self):
        """etcd's, by member. One that is being started has none yet."""
        paths = sorted(self.root.glob("agents/*/etcd.pid"))
        return {path.parent.name: int(pid) for path in paths if (pid := path.read_text())}

    def wait(self, condition):
        """A call that etcd fails, as it does in an election, is made again."""
        errors = []

        def attempt():
            try:
                return condition()
            except EtcdError as error:
                errors[:] = [error]
                return None

        def explain():
            return [*errors, *(status.sentence for status in self.statuses().values())]

        return wait_for(attempt, explain=explain)

    def etcdctl(self, folder, client="app"):
        """The start of a command line, with the client's files written to `folder`."""
        pems = {"cacert": self.outputs["ca_cert"], **self.outputs["clients"][client]}
        for flag, pem in pems.items():
            Path(folder, f"{flag}.pem").write_text(pem)
        files = [f"--{flag}={Path(folder, flag)}.pem" for flag in pems]
        return [str(etcd() / "etcdctl"), f"--endpoints={self.outputs['endpoints'][0]}", *files]


def power_off(folder):
    """Kill at once every keeper, agent and etcd under a folder, as a power cut would."""
    for path in Path(folder).rglob("keeper.pid"):
        keeper.stop(path.parent)
    for path in Path(folder).rglob("etcd.pid"):
        while keeper.held(path):
            loopback.end(path, signal.SIGKILL)
