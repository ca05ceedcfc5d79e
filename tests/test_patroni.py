"""Real Patroni and PostgreSQL on a local cluster with `auth`, set up as docs/clients.md says."""

import contextlib
import os
import re
import shutil
import subprocess
import time
import urllib.request

import psutil
import pytest
import yaml

from tests.support.local import LocalCluster
from tests.support.ports import free_ports
from tests.support.waiting import wait_for
from tools.conda import conda
from tools.environments import patroni
from tools.folder import ROOT

pytestmark = [pytest.mark.long, pytest.mark.timeout(1200)]

# PostgreSQL refuses to run as root. In this namespace the user only looks like another.
UNPRIVILEGED = ("unshare", "--user", "--map-user=65534", "--map-group=65534")


class Node:
    """One Patroni, with its default timeouts, and its PostgreSQL."""

    def __init__(self, folder, name, etcd_section):
        self.prefix, self.folder = conda("postgresql=17"), folder / name
        self.api, self.port = free_ports(2)
        api, database = f"127.0.0.1:{self.api}", f"127.0.0.1:{self.port}"
        own = {
            "scope": "shop",
            "name": name,
            "restapi": {"listen": api, "connect_address": api},
            "bootstrap": {"dcs": {}},
            "postgresql": {
                "listen": database,
                "connect_address": database,
                "bin_dir": str(self.prefix / "bin"),
                "data_dir": str(self.folder / "data"),
                "pgpass": str(self.folder / "pgpass"),
                "pg_hba": [
                    f"host {what} all 127.0.0.1/32 trust" for what in ("all", "replication")
                ],
                "parameters": {"unix_socket_directories": "", "fsync": "off"},
                "authentication": {
                    "superuser": {"username": "postgres"},
                    "replication": {"username": "replicator", "password": "replicator"},
                },
            },
        }
        self.folder.mkdir()
        (self.folder / "patroni.yml").write_text(yaml.safe_dump(own) + etcd_section)
        with open(self.folder / "log", "w") as log:
            self.process = psutil.Popen(
                [*UNPRIVILEGED, patroni(), "-m", "patroni", self.folder / "patroni.yml"],
                env={"PATH": os.environ["PATH"], "LD_LIBRARY_PATH": str(self.prefix / "lib")},
                stdout=log,
                stderr=log,
            )

    def close(self):
        """Patroni stops its PostgreSQL."""
        self.process.terminate()
        self.process.wait(120)
        print(*self.log.splitlines()[-60:], sep="\n")

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def is_(self, role):
        with contextlib.suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{self.api}/{role}").status == 200
        return False

    def sql(self, query):
        address = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        command = [self.prefix / "bin/psql", "-Atc", query, address]
        return subprocess.run(command, text=True, capture_output=True).stdout.strip()


def recipe():
    page = (ROOT / "docs/clients.md").read_text().partition("## Patroni")[2]
    arguments, command = (
        re.findall(f"```{kind}\n(.*?)```", page, re.S)[0] for kind in ("yaml", "sh")
    )
    return yaml.safe_load(arguments), command.partition(">>")[0].split()[1:]


def test_it_keeps_one_primary_through_a_wiped_member_a_roll_and_the_loss_of_every_disk(tmp_path):
    arguments, env_command = recipe()
    with LocalCluster(tmp_path, **arguments) as cluster, contextlib.ExitStack() as stack:
        cluster.up()
        section = cluster.command(*env_command).stdout

        def start(name, role):
            node = stack.enter_context(contextlib.closing(Node(tmp_path, name, section)))
            wait_for(lambda: node.is_(role), 180, lambda: node.log)
            return node

        nodes = [start("pg-0", "primary"), start("pg-1", "replica")]
        primary = nodes[0]
        primary.sql("create table steps (name text)")
        began = [node.sql("select pg_postmaster_start_time()") for node in nodes]

        def replicates(step):
            """Once Patroni has twice renewed its lock, a row goes from the primary to the other."""
            renewals = "I am \\(pg-.\\), the leader with the lock"
            counts = [len(re.findall(renewals, node.log)) for node in nodes]
            (leader,) = wait_for(
                lambda: [
                    node
                    for node, count in zip(nodes, counts, strict=True)
                    if len(re.findall(renewals, node.log)) >= count + 2
                ],
                180,
            )
            (follower,) = (node for node in nodes if node is not leader)
            assert leader.sql(f"insert into steps values ('{step}')") == "INSERT 0 1"
            wait_for(lambda: step in follower.sql("select * from steps"), 180)
            assert [node.is_("primary") for node in (leader, follower)] == [True, False]
            print(f"{time.strftime('%T')} after the {step}, {leader.folder.name} is the primary")

        # Each in turn, so that one of them is the member that Patroni talks to.
        for name, status in cluster.statuses().items():
            shutil.rmtree(cluster.root / "disks" / name / "etcd")
            wiped = (0, status.member_id)
            cluster.wait(lambda: cluster.statuses()[name].member_id not in wiped)  # noqa: B023
            cluster.command("status", "--wait")
        replicates("wipe")
        cluster.up(etcd_settings={"snapshot-count": "12345"})
        replicates("roll")
        assert primary.is_("primary") and "demot" not in primary.log.lower()
        assert [node.sql("select pg_postmaster_start_time()") for node in nodes] == began

        for disk in cluster.root.glob("disks/*/etcd"):
            shutil.rmtree(disk)
        cluster.wait(lambda: {s.generation for s in cluster.statuses().values()} == {2})
        cluster.command("status", "--wait")
        replicates("restore")
        assert all(node.process.is_running() for node in nodes)
        print("the primary was demoted:", "demot" in primary.log.lower())
