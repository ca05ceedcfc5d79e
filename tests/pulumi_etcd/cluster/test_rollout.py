"""A platform that supplies nothing but its declarations gets the whole order."""

from itertools import pairwise

import pulumi

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import Settings
from pulumi_etcd.arguments.args import ClusterArgs
from pulumi_etcd.arguments.spec import read_spec
from pulumi_etcd.cluster import endpoints
from pulumi_etcd.cluster.component import Cluster
from pulumi_etcd.cluster.parts import Limits, Names, Parts, Published
from pulumi_etcd.resources.statuses import StatusSource
from pulumi_etcd.userdata import bundle
from tests.support.declarations import declare
from tests.support.vcenter.mocks import Provider

HOSTS = {"main-0": "10.0.0.1"}


def resource(kind, opts, **inputs):
    return pulumi.CustomResource(f"nimbus:index:{kind}", "main", inputs, opts)


class Nimbus(Parts):
    has_identity = True
    statuses = StatusSource.store("s3://nimbus")

    def prepare(self, scope):
        self.scope = scope
        resource("Bucket", scope.child(), owner=scope.cluster_id)
        return Limits(self.statuses)

    def reserve(self, guard):
        self.disk = resource("Disk", self.scope.behind(guard).child())
        return Names({member: [host] for member, host in HOSTS.items()})

    def configure(self, certificates):
        return {"options": {"disk": self.disk.id}}

    def publish(self, text):
        return Published(text, [resource("Object", self.scope.child(), text=text)])

    def start(self, published):
        return [resource("Machine", self.scope.child(*published.by))]

    def list_members(self, gate):
        resource("Record", self.scope.child(gate))

    def outputs(self, gate):
        return endpoints.outputs(self.shared, HOSTS)


def cluster(parts=Nimbus):
    def make():
        return Cluster("nimbus", parts(*read_spec("main", {"size": 1}, ClusterArgs)), None)

    return declare(make, Provider())


def test_each_step_waits_for_the_one_before():
    program = cluster()
    for steps in (["Identity", "Bucket"], ["Guard", "Disk", "Object", "Machine", "Gate", "Record"]):
        for earlier, later in pairwise(steps):
            assert program.one(earlier).path in program.waits_for(program.one(later))
    issued = program.one("LocallySignedCert", "main-peer-main-0/lasting")
    assert issued.path in program.waits_for(program.one("Object"))


def test_the_settings_join_the_platforms_fields_to_the_shared_ones():
    program = cluster()
    settings = documents.load(Settings, program.one("Object").inputs["text"])
    assert settings.options == {"disk": "id-of-main"}
    assert (settings.agent, settings.size) == (bundle.agent().sha256, 1)
    assert settings.etcd.version == program.outputs["version"]
    assert program.outputs["endpoints"] == ["https://10.0.0.1:2379"]


def test_where_pulumi_cannot_see_the_members_there_is_no_gate():
    class Unseen(Nimbus):
        statuses = None

    program = cluster(Unseen)
    assert program.all("Machine") and not program.all("Gate") and not program.all("Record")
