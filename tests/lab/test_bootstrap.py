"""User-data under real cloud-init and systemd, with a stand-in agent that only says who it is."""

import base64
import json
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText

import pytest

from etcd_bootstrap.formats.settings import Boot
from pulumi_etcd.static.cluster import CARRIER as ANYWHERE
from pulumi_etcd.userdata import bundle
from pulumi_etcd.userdata.carriers import UserData
from pulumi_etcd.vsphere.guest import agent_guestinfo
from pulumi_etcd.vsphere.spec import CARRIER as VSPHERE
from tests.lab.lab import Lab
from tests.support.waiting import wait_for

AGENT = """
import time
def main():
    print("agent %s runs")
    time.sleep(3600)
"""
HOSTILE = "a'\"$(touch /pwned)`touch /pwned`\nPULUMI_ETCD_EOF\ntouch /pwned\n@home@ %n é\\"
BOOT = Boot(HOSTILE, "none", member=HOSTILE, options={HOSTILE: HOSTILE})
KEYS = [f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{letter * 43} {letter}" for letter in "AB"]


def stand_in(folder, name):
    (folder / "__init__.py").touch()
    (folder / "__main__.py").write_text(AGENT % name)
    return bundle.build(folder)


def says(machine, text, times=1):
    wait_for(lambda: machine.console().count(text) >= times)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    parts = [
        f"#cloud-config\nssh_authorized_keys: [{KEYS[0]}]\nruncmd: [echo é >/from-config]\n",
        "#!/bin/sh\ntest -e /etc/pulumi-etcd || touch /ran-first\n",
        str(MIMEMultipart(_subparts=[MIMEText("#!/bin/sh\ntouch /nested", "x-shellscript")])),
    ]
    agent = stand_in(tmp_path_factory.mktemp("agent"), "one")
    return UserData(ANYWHERE, parts, KEYS[1:], agent)


@pytest.fixture(scope="module")
def machine(data):
    with Lab() as lab:
        machine = lab.machine("a", "10.0.0.5", user_data=data.render(BOOT)).boot()
        says(machine, "agent one runs")
        yield machine


def agent_pid(machine):
    return machine.run("systemctl", "show", "-P", "MainPID", "etcd-bootstrap").stdout


def test_the_users_own_parts_run_first_and_both_lists_of_keys_count(machine):
    assert machine.path("/ran-first").exists()
    assert machine.path("/nested").exists()
    assert machine.path("/from-config").read_text() == "é\n"
    # cloud-init keeps the keys in a set.
    authorized = machine.path("/home/debian/.ssh/authorized_keys").read_text().splitlines()
    assert sorted(authorized) == KEYS


def test_hostile_names_stay_text(machine):
    assert json.loads(machine.path("/etc/pulumi-etcd/boot.json").read_text())["member"] == HOSTILE
    assert not machine.path("/pwned").exists()


def test_a_second_run_disturbs_nothing(machine, data):
    before = agent_pid(machine)
    machine.run("sh", input=data.script(BOOT))
    assert machine.run("systemctl", "list-jobs", "etcd*", "--no-legend").stdout == ""
    assert agent_pid(machine) == before


def test_etcd_starts_only_on_a_mounted_disk_and_can_write_nowhere_else(machine):
    probe = "id -un; touch /var/lib/etcd/a /var/lib/pulumi-etcd/open/a; echo probed; exec sleep 99"
    machine.write("/var/lib/pulumi-etcd/etcd.sh", probe)
    machine.run("install", "-d", "-o", "etcd", "/var/lib/pulumi-etcd/open")
    assert "Assertion failed" in machine.run("systemctl", "start", "etcd", check=False).stderr

    machine.run("mount", "-t", "tmpfs", "none", "/var/lib/etcd")
    machine.run("systemctl", "start", "etcd")
    wait_for(lambda: "probed" in machine.journal("etcd"))
    assert machine.run("stat", "-c", "%U", "/var/lib/etcd/a").stdout == "etcd\n"
    assert "open/a': Read-only file system" in machine.journal("etcd")
    assert machine.run("systemctl", "is-enabled", "etcd").stdout == "static\n"
    order = machine.run("systemctl", "show", "-P", "After", "etcd").stdout.split()
    assert {"var-lib-etcd.mount", "network-online.target"} <= set(order)


def test_etcdctl_is_configured_and_gives_way_to_flags(machine):
    machine.write("/opt/pulumi-etcd/etcd/current/etcdctl", "#!/bin/sh\nenv", 0o755)
    assert "ETCDCTL_ENDPOINTS=https://127.0.0.1:2379" in machine.run("etcdctl", "get").stdout
    variables = machine.run("etcdctl", "--endpoints=elsewhere", "get").stdout
    assert "ETCDCTL_ENDPOINTS" not in variables
    assert "ETCDCTL_KEY=/var/lib/pulumi-etcd/tls/admin-key.pem" in variables


def test_a_failed_boot_says_why_on_the_console(machine):
    script = UserData(ANYWHERE).script(BOOT).replace("/etc/pulumi-etcd/boot.json", "/etc/passwd/a")
    assert machine.run("sh", input=script, check=False).returncode == 1
    says(machine, "boot failed while writing /etc/passwd/a: mkdir: cannot create directory")


@pytest.mark.long
def test_a_script_that_runs_at_every_boot_keeps_the_agents_own_upgrade(lab, tmp_path):
    script = UserData(ANYWHERE, agent=stand_in(tmp_path, "one")).script(BOOT)
    machine = lab.machine("a", "10.0.0.5", startup_script=script).boot()
    says(machine, "agent one runs")
    machine.write("/var/lib/pulumi-etcd/agent.pyz", stand_in(tmp_path, "two").data)
    machine.reboot()
    wait_for(lambda: machine.journal("startup-script").count("Finished") == 2)
    says(machine, "agent two runs")
    assert machine.console().count("agent one runs") == 1


@pytest.mark.long
def test_a_first_boot_that_was_cut_short_is_finished_by_the_next_and_no_later_one(lab, tmp_path):
    endless = "#!/bin/sh\necho run >>/mine\nsleep 3600\n"
    data = UserData(ANYWHERE, [endless], agent=stand_in(tmp_path, "one"))
    machine = lab.machine("a", "10.0.0.5", user_data=data.render(BOOT)).boot()
    wait_for(lambda: machine.path("/mine").exists() and machine.path("/mine").read_text())
    machine.power_off()
    machine.boot()
    wait_for(lambda: machine.journal("cloud-final").count("Finished") == 1)
    assert machine.run("systemctl", "is-enabled", "etcd-bootstrap", check=False).returncode == 0
    says(machine, "agent one runs")
    assert machine.path("/mine").read_text() == "run\n"

    machine.run("systemctl", "disable", "etcd-bootstrap")
    machine.reboot()
    wait_for(lambda: machine.journal("cloud-final").count("Finished") == 2)
    assert machine.run("systemctl", "is-enabled", "etcd-bootstrap", check=False).returncode == 1


@pytest.mark.long
def test_the_agent_is_fetched_from_guestinfo_once_it_is_there(lab, tmp_path):
    data = UserData(VSPHERE, agent=stand_in(tmp_path, "one"))
    machine = lab.machine("a", "10.0.0.5", user_data=base64.b64decode(data.render(BOOT)))
    machine.write("/usr/bin/vmware-rpctool", '#!/bin/sh\ncat "/guest/${1#info-get }"', 0o755)
    machine.boot()
    says(machine, "cannot fetch the agent: cannot read guestinfo.pulumi-etcd.agent.0")
    for key, value in agent_guestinfo(data.agent).items():
        machine.write(f"/guest/{key}", value)
    says(machine, "agent one runs")
