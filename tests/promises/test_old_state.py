"""Each release's state, refreshed and destroyed by today's package with no `up` first.

Pulumi then runs none of the program, and loads the providers that the release pickled. Only `local`
has members here: the other platforms have their simulators, and nothing boots.
"""

import base64
import contextlib
import pickletools
import threading
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest
from moto.core.base_backend import BackendDict
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from etcd_bootstrap.platforms.vsphere import guestinfo
from etcd_bootstrap.platforms.vsphere.sealed import Recipient
from pulumi_etcd.local import keeper
from tests.promises.project import Project
from tests.support.aws.moto import REGION
from tests.support.aws.stack import aws_stack
from tests.support.gcp.simulator import Simulator
from tests.support.gcp.stack import gcp_stack
from tests.support.local import LocalCluster
from tests.support.pki import Authority
from tests.support.static import static_stack
from tests.support.vcenter.simulator import VCenter
from tests.support.vcenter.stack import PLACE, vsphere_stack
from tools import release
from tools.etcd import etcd

pytestmark = [
    pytest.mark.long,
    pytest.mark.timeout(1800),
    pytest.mark.parametrize("released", [release.FIRST, release.LATEST], ids=str),
]
UNWATCHED = {"size": 1, "wait": False, "deletion_protection": False}
EVERYWHERE = {"guard", "gate", "certificates.renewal"}


def refresh_and_destroy(project, args, modules, count):
    """`count()` is the number of things that the platform has because of the stack.

    `modules` are the platform's own that the first release's state names.
    """
    project.stack.declare(args)
    project.pulumi("up")
    named = EVERYWHERE | modules if project.released == release.FIRST else {"resources.kinds"}
    assert pickled(project.stack) == named
    made = count()
    project.stack.run("stack", "export", "--file=released.json")
    project.upgrade()
    project.refresh()
    assert count() == made > 0
    # A refresh rewrites the state, and `destroy` must also manage with the release's own.
    project.stack.run("stack", "import", "--file=released.json")
    project.destroy()


def pickled(stack):
    """The modules of ours that the state names."""
    texts = filter(None, (one.get("outputs", {}).get("__provider") for one in stack.resources()))
    words = (str(word) for t in texts for _, word, _ in pickletools.genops(base64.b64decode(t)))
    return {word.partition(".")[2] for word in words if word.startswith("pulumi_etcd.")}


@contextlib.contextmanager
def moto(tls=None):
    """In this process, so that it can be corrected. Yields its port."""
    BackendDict.reset()
    application = DomainDispatcherApplication(create_backend_app)
    server = make_server("127.0.0.1", 0, application, threaded=True, ssl_context=tls)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server.port
    finally:
        server.shutdown()


def client(service, url, **options):
    return boto3.Session("test", "test", region_name=REGION).client(
        service, endpoint_url=url, **options
    )


def test_local(tmp_path, released):
    etcd(released.etcd)
    with LocalCluster(tmp_path, size=1) as cluster:
        cluster.args.pop("version", None)

        def running():
            return sum(map(keeper.held, cluster.root.glob("agents/*/*.pid")))

        modules = {"statuses", "local.members", "local.certificates"}
        refresh_and_destroy(Project(cluster.stack, released), cluster.args, modules, running)
        assert running() == 0
        assert (cluster.root / "disks/main-0/etcd/member/snap/db").exists()


def test_aws(tmp_path, released):
    with moto() as port:
        url = f"http://127.0.0.1:{port}"

        def buckets():
            return len(client("s3", url).list_buckets()["Buckets"])

        modules = {"statuses", "identity", "aws.default_image"}
        refresh_and_destroy(
            Project(aws_stack(tmp_path, url), released, "aws"), UNWATCHED, modules, buckets
        )
        assert buckets() == 0


def test_gcp(tmp_path, released):
    with Simulator() as simulator:

        def disks():
            return len(simulator.all("disks"))

        project = Project(gcp_stack(tmp_path, simulator), released, "gcp")
        modules = {"statuses", "identity"}
        refresh_and_destroy(project, UNWATCHED, modules, disks)
        assert disks() == 0


def test_vsphere(tmp_path, released):
    certificate = guestinfo.encode(Recipient(tmp_path / "guest.pem").certificate())
    done = threading.Event()
    with VCenter() as vcenter, ThreadPoolExecutor(1) as thread:

        def vms():
            folders = vcenter.datacenter.vmFolder.childEntity
            return [vm for folder in folders for vm in getattr(folder, "childEntity", ())]

        def play_the_guest():
            """Pulumi waits for the certificate that the agent shows at its first start."""
            while not done.wait(0.5):
                for vm in vms():
                    if vm.runtime.powerState == "poweredOn":
                        return vcenter.set(vm, {guestinfo.RECIPIENT: certificate})
            return None

        project = Project(
            vsphere_stack(tmp_path / "stack", vcenter, transports=""), released, "vsphere"
        )
        args = {**PLACE, **UNWATCHED, "addresses": ["10.0.0.11/24"], "store": False}
        own = {f"vsphere.{name}" for name in ("turns", "delivery", "disks", "statuses")}
        guest = thread.submit(play_the_guest)
        try:
            refresh_and_destroy(project, args, own, lambda: len(vms()))
        finally:
            done.set()
            guest.result()
        assert vms() == []


def test_static(tmp_path, released):
    authority = Authority()
    pair = authority.issue("s3", ["127.0.0.1"])
    ca, cert, key = (tmp_path / f"{name}.pem" for name in ("ca", "cert", "key"))
    for path, text in ((ca, authority.cert), (cert, pair.cert), (key, pair.key)):
        path.write_text(text)
    with moto((cert, key)) as port:
        url = f"https://127.0.0.1:{port}"
        s3 = client("s3", url, verify=str(ca))
        s3.create_bucket(Bucket="theirs", CreateBucketConfiguration={"LocationConstraint": REGION})

        def objects():
            return s3.list_objects_v2(Bucket="theirs")["KeyCount"]

        project = Project(static_stack(tmp_path, {"SSL_CERT_FILE": str(ca)}), released, "static")
        login = {"access_key_id": "test", "secret_access_key": "test"}
        store = {"bucket": "theirs", "endpoint": url, "region": REGION, **login}
        args = {**UNWATCHED, "members": {"a": "10.0.0.11"}, "store": store}
        refresh_and_destroy(project, args, {"own_store"}, objects)
        assert objects() == 2
