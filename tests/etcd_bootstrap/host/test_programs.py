import subprocess
import sys
from pathlib import Path

import psutil

from etcd_bootstrap.host import programs
from tests.support.waiting import wait_for

HOLDER = """
import pathlib, sys
from etcd_bootstrap.host import programs
with programs.child_process(["sleep", "600"], pathlib.Path("/"), sys.stderr) as it:
    print(it.pid, flush=True)
    it.wait()
"""


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_child_process_dies_with_an_agent_that_is_killed():
    command, top = [sys.executable, "-c", HOLDER], Path(programs.__file__)
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=top.parents[2]) as holder:
        pid = int(holder.stdout.readline())
        assert not has_ended(pid)
        holder.kill()
    wait_for(lambda: has_ended(pid))


def test_a_child_process_ends_with_its_block_though_the_shell_that_watches_it_is_dead(tmp_path):
    with programs.child_process(["sleep", "30"], tmp_path, subprocess.DEVNULL) as process:
        wait_for(psutil.Process(process.pid).children)[0].kill()
    assert process.returncode == -9
