"""`etcd.process` under real systemd, driven from the machine by small programs."""

import shutil
import textwrap

import pytest

from etcd_bootstrap.formats.settings import Boot
from pulumi_etcd.static.cluster import CARRIER as ANYWHERE
from pulumi_etcd.userdata.carriers import UserData
from tests.lab.lab import Lab
from tests.support.waiting import wait_for
from tools.etcd import etcd

PRELUDE = """
import os, pathlib, sys, threading
sys.path.insert(0, "/var/lib/pulumi-etcd/agent.pyz")
from etcd_bootstrap.etcd.process import Exit, open_process
from etcd_bootstrap.formats.settings import Boot
etcd, exited = open_process(Boot("test", "none")), threading.Event()
etcd.watch(exited.set)
def start(script, *more):
    exited.clear()
    etcd.start(pathlib.Path("/bin/sh"), ["-c", script, *more])
"""


@pytest.fixture(scope="module")
def machine():
    with Lab() as lab:
        user_data = UserData(ANYWHERE).render(Boot("test", "none"))
        machine = lab.machine("a", "10.0.0.5", user_data=user_data).boot()
        wait_for(machine.path("/var/lib/pulumi-etcd/agent.pyz").exists)
        machine.run("systemctl", "stop", "etcd-bootstrap")
        machine.run("mount", "-t", "tmpfs", "none", "/var/lib/etcd")
        yield machine


@pytest.fixture
def agent(machine):
    return lambda program: machine.run("python3", "-c", PRELUDE + textwrap.dedent(program))


def test_each_exit_is_seen_and_judged_by_its_own_log_alone(agent):
    agent("""
        removed = "the member has been permanently removed from the cluster"
        for line, code, flags in (
            ('{"level":"fatal","msg":"failed to open WAL"}', 1, (False, True)),
            ('{"level":"warn","msg":"server error","error":"%s"}' % removed, 0, (True, False)),
            ("", 1, (False, False)),
        ) * 3:
            start('echo "$0" >&2; sleep 0.2; exit %d' % code, line)
            assert exited.wait(60) and not etcd.running()
            ended = etcd.last_exit()
            assert (ended.removed, ended.damaged) == flags, (line, ended)
        start("echo 'flag provided but not defined: -x' >&2; exit 2")
        assert exited.wait(60)
        assert etcd.last_exit() == Exit("flag provided but not defined: -x"), etcd.last_exit()
    """)


def test_the_next_agent_finds_it_even_without_its_pid_file(agent):
    agent('start("exec sleep 600"); assert etcd.running()')
    agent("""
        assert etcd.running()
        os.unlink("/var/lib/pulumi-etcd/etcd.pid")
        assert etcd.running()
        etcd.stop()
        assert exited.wait(60) and not etcd.running()
    """)


def test_a_replay_runs_etcd_as_its_own_user(machine, agent):
    tools = shutil.copytree(etcd(), machine.path("/opt/replayer") / etcd().name)
    agent(f"""
        from etcd_bootstrap.etcd.files import replay
        tools = pathlib.Path("/opt/replayer/{tools.name}")
        target = pathlib.Path("/var/lib/etcd/made")
        replay.run_as(etcd.owner)
        with replay.replaying(tools, None, target) as replayer:
            process = os.stat(f"/proc/{{replayer._process.pid}}")
            assert (process.st_uid, process.st_gid) == etcd.owner != (0, 0)
            replayer.send([b""])
            replayer.keep()
        assert replay.try_out(tools, target, target.with_name("again")) <= 1
    """)
