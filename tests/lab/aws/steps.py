"""What a cluster of either topology goes through, from `pulumi up` to `pulumi destroy`.

An `up` is costly, so a module's tests share one cluster, and each leaves it healthy until `Ending`.
"""

import hashlib
import json
import os
import re
import time

import pytest
from botocore.exceptions import ClientError

from etcd_bootstrap.formats.backup import Backup
from pulumi_etcd.userdata import bundle
from tests.lab import least_privilege, mirror
from tests.lab.aws import iam, member

long = pytest.mark.long


def etcd_pids(cluster):
    command = ("systemctl", "show", "--value", "--property=MainPID", "etcd")
    return {machine.name: machine.run(*command).stdout for machine in cluster.machines()}


def listed_in_srv(cluster):
    records = cluster.cloud.records()
    targets = records[f"_etcd-client-ssl._tcp.{cluster.outputs['domain']}", "SRV"]
    return sorted(records[target.split()[3].rstrip("."), "A"][0] for target in targets)


class Start:
    def test_up_returns_when_a_client_can_write_through_the_declared_names(self, cluster):
        with cluster.writer() as writer:
            writer.wait()
        assert writer.last_error == ""
        cluster.settle()
        members = cluster.machines()[0].run("etcdctl", "member", "list").stdout
        assert members.count("started") == 3
        assert len({instance.availability_zone for instance in cluster.cloud.instances()}) == 3

    def test_a_second_preview_shows_no_change(self, cluster):
        assert cluster.stack.changes() == {}

    def test_etcd_came_from_the_mirror_and_runs_unprivileged(self, cluster):
        over_https = len(cluster.lab.mirror.requests)
        from_s3 = sum(":::mirror/" in str(call) for call in cluster.cloud.endpoints.allowed)
        assert (over_https, from_s3) == ((3, 0) if cluster.args["mirror"] == mirror.URL else (0, 3))
        for name, pid in etcd_pids(cluster).items():
            owner = cluster.cloud.machines[name].run("stat", "-c", "%U", f"/proc/{int(pid)}")
            assert owner.stdout == "etcd\n"

    def test_etcd_resolves_names_and_cannot_reach_the_metadata_service(self, cluster):
        service = cluster.lab.environment["AWS_EC2_METADATA_SERVICE_ENDPOINT"]
        for machine in cluster.machines():
            least_privilege.assert_fenced(machine, service)

    def test_an_order_on_a_machine_takes_an_operators_credentials(self, cluster):
        least_privilege.assert_cannot_order(cluster.machines()[0], cluster.lab.environment)
        # A denied write is sent once more, without the request for a Bucket Key.
        first, second = cluster.cloud.endpoints.denied
        assert "orders.json" in str(first) and second == first
        cluster.cloud.endpoints.denied.clear()

    def test_no_key_is_in_user_data_or_a_log(self, cluster):
        machines = cluster.machines()
        keys = machines[0].run("sh", "-c", "cat /var/lib/pulumi-etcd/tls/*").stdout
        keys += cluster.outputs["clients"]["client"]["key"]
        lines = re.findall(r"BEGIN [A-Z ]*PRIVATE KEY-----\n.*\n(.*)", keys)
        assert len(lines) >= 4
        for text in (*cluster.user_data(), *(machine.journal() for machine in machines)):
            assert "pulumi-etcd" in text
            assert not [secret for secret in ("PRIVATE KEY", *lines) if secret in text]

    def test_a_read_only_role_lists_the_backups_and_the_log_and_can_read_neither(self, cluster):
        with member.read_only(cluster) as s3:
            for folder, ending in (("backups/", ".db.gz"), ("members/log/", ".log")):
                bucket, prefix = cluster.in_store(folder)
                listed = s3.list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]
                key = next(one["Key"] for one in listed if ending in one["Key"])
                with pytest.raises(ClientError, match="AccessDenied"):
                    s3.get_object(Bucket=bucket, Key=key)
            assert {call.action for call in cluster.cloud.endpoints.denied} == {"kms:Decrypt"}

    def test_clients_reach_only_the_client_port_and_others_reach_none(self, cluster):
        stranger, address = (
            cluster.lab.client("stranger", "10.98.0.5"),
            cluster.machines()[0].address,
        )

        def reaches(host, port):
            connect = f"exec 3<>/dev/tcp/{address}/{port}"
            return host.run("bash", "-c", connect, timeout=1.5, check=False).returncode == 0

        cluster.wait(lambda: reaches(cluster.client, 2379))
        assert not any(reaches(cluster.client, port) for port in (2380, 2382))
        assert not reaches(stranger, 2379)


class Running:
    def test_the_leaders_machine_is_lost(self, cluster, writer):
        cluster.cloud.crash(cluster.leader())

    def test_every_machine_reboots(self, cluster, writer):
        machines = cluster.machines()
        machines[0].power_off()
        for machine in machines:
            machine.shutdown()
        for machine in machines:
            machine.boot()

    def test_a_machine_is_lost_while_the_api_is_down(self, cluster, writer):
        endpoints, before = cluster.cloud.endpoints, set(cluster.machines())
        victim = cluster.follower()
        with endpoints.failing():
            cluster.cloud.crash(victim)
            (successor,) = cluster.wait(lambda: set(cluster.machines()) - before)
            cluster.wait(lambda: re.search("cannot fetch the agent: .*503", successor.console()))
            writer.wait()
        endpoints.expire_credentials()

    @long
    def test_a_member_that_reboots_while_the_api_is_down_serves_again(self, cluster, writer):
        machine = cluster.cloud.machines[cluster.follower()]
        with cluster.cloud.endpoints.failing():
            machine.reboot()
            cluster.wait(lambda: cluster.serves(machine))

    @long
    def test_it_grows_to_seven_and_shrinks_to_three_in_one_step_each(self, cluster, writer):
        for size in (7, 3):
            cluster.up(size=size)
            cluster.settle()
            assert len(cluster.outputs["members"]) == len(cluster.registered()) == size
            if cluster.stable:
                assert listed_in_srv(cluster) == cluster.registered()

    @long
    def test_a_new_agent_is_taken_in_place_and_outlasts_a_reboot(self, cluster, writer):
        before = etcd_pids(cluster)
        with open(cluster.source / "etcd_bootstrap/__init__.py", "a") as source:
            source.write("# The next release.\n")
        cluster.up()
        assert etcd_pids(cluster) == before
        cluster.cloud.machines[cluster.follower()].reboot()
        cluster.settle()
        installed = (
            m.path("/var/lib/pulumi-etcd/agent.pyz").read_bytes() for m in cluster.machines()
        )
        expected = bundle.build(cluster.source / "etcd_bootstrap").sha256
        assert {hashlib.sha256(data).hexdigest() for data in installed} == {expected}

    @long
    def test_a_new_image_replaces_every_machine_while_the_others_serve(self, cluster, writer):
        old = {instance.image_id for instance in cluster.cloud.instances()}
        images = cluster.cloud.simulator.client("ec2").describe_images(Owners=["amazon"])["Images"]
        image = min({one["ImageId"] for one in images if one["Architecture"] == "x86_64"} - old)
        serving = []

        def count_the_others(leaver):
            serving.append(sum(cluster.serves(m) for m in cluster.machines() if m is not leaver))

        with cluster.cloud.watching_shutdowns(count_the_others):
            cluster.up(image_id=image)
            assert {instance.image_id for instance in cluster.cloud.instances()} == {image}
            cluster.settle()
        assert len(serving) == 3
        assert min(serving) >= 2

    @long
    def test_a_backup_whose_upload_fails_leaves_no_parts(self, cluster, writer):
        endpoint = f"--endpoints={writer.endpoints[0]}"
        for number in range(20):
            writer.etcdctl(endpoint, "put", f"large/{number}", input=os.urandom(500_000).hex())
        with cluster.cloud.endpoints.failing(lambda request: "partNumber" in request.args):
            with pytest.raises(RuntimeError, match="ServiceUnavailable"):
                cluster.command("backup")
            bucket, _ = cluster.in_store("")
            cluster.wait(
                lambda: not cluster.s3.list_multipart_uploads(Bucket=bucket).get("Uploads")
            )

    @long
    def test_a_backup_past_its_retention_is_deleted(self, cluster):
        # The newest three are kept at any age, so only the last of these has to go.
        for second in (2, 1, 0):
            bucket, key = cluster.in_store(Backup(1, 1, second, mirror.VERSION, "scheduled").key)
            cluster.s3.put_object(Bucket=bucket, Key=key, Body=b"from 1970")
        cluster.command("backup")
        cluster.wait(lambda: not cluster.s3.list_objects_v2(Bucket=bucket, Prefix=key)["KeyCount"])

    @long
    def test_it_returns_after_a_member_has_deleted_every_backup_and_all_is_lost(self, cluster):
        cluster.command("backup")
        generation = cluster.statuses()[0].generation
        machines = cluster.machines()
        with member.credentials(cluster, machines[0]) as s3:
            with cluster.writer() as writer:
                writer.wait(20)
                least_privilege.cut_power(machines)
            member.try_what_is_forbidden(s3, cluster.s3, *cluster.in_store(""))
            before = cluster.command("backups", "--json")
            member.delete_every_backup(s3, *cluster.in_store(""))
        assert json.loads(cluster.command("backups", "--json"))["backups"] == []
        cluster.command("backups", "--recover", "all")
        least_privilege.assert_all_back(before, cluster.command("backups", "--json"))
        cluster.cloud.crash(*(machine.name for machine in machines), lose_volumes=True)
        if cluster.stable:
            cluster.wait(
                lambda: sum("pulumi up --refresh" in s.sentence for s in cluster.statuses()) == 3
            )
            cluster.up("--refresh")
        cluster.settle()
        least_privilege.assert_replayed(cluster.statuses(), writer)
        for status in cluster.statuses():
            assert status.generation == generation + 1
            assert status.revision > max(writer.acknowledged.values())


class Ending:
    @long
    def test_every_action_that_the_policy_allows_was_used(self, cluster):
        endpoints = cluster.cloud.endpoints
        policy = iam.statements(cluster.cloud.simulator, cluster.outputs["role_name"])
        assert iam.actions(policy) == {call.action for call in endpoints.allowed}

    @long
    def test_it_shrinks_to_one(self, cluster, writer):
        cluster.up(size=1)

    def test_no_call_was_denied_and_destroy_leaves_nothing(self, cluster):
        assert cluster.cloud.endpoints.denied == []
        with cluster.cloud.watching_shutdowns(lambda _: time.sleep(10)):  # As real ones take time.
            cluster.stack.destroy()
        cluster.wait(lambda: not any(machine.running for machine in cluster.lab.machines))
        cluster.wait(lambda: not cluster.cloud.disks)
        left = {bucket["Name"] for bucket in cluster.s3.list_buckets()["Buckets"]}
        assert left <= {"mirror", "second"}
        assert cluster.cloud.simulator.account.grants() == []
        assert cluster.stack.resources() == []
