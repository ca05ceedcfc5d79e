"""Operators' mistakes, under the real engine."""

import gzip
import struct
import zipfile

import pytest

from etcd_bootstrap.agent.jobs import auth
from etcd_bootstrap.etcd.client import Rejected
from etcd_bootstrap.etcd.users import Users
from etcd_bootstrap.formats.settings import Grant
from tests.support.etcd import running
from tests.support.local import LocalCluster


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    """One with auth off, and one in which somebody else has turned it on."""
    with running(tmp_path_factory.mktemp("old")) as (member,):
        member.client.put("kept", b"yes")
        member.client.put("large", bytes(50000))
        plain = b"".join(member.client.snapshot())
        auth.reconcile(member.client, (Grant("theirs"),))
        Users(member.client).delete_role("pulumi-etcd/turned-auth-on")
        return plain, b"".join(member.client.snapshot())


def saved(path, data):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("backup/snapshot", data)
    else:
        path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return str(path)


@pytest.mark.long
def test_a_zipped_seed_with_auth_on_waits_for_a_choice_and_seeds_only_once(snapshots, tmp_path):
    plain, locked = snapshots
    with LocalCluster(tmp_path, size=1, seed=saved(tmp_path / "k3s.zip", locked)) as cluster:
        assert "seed has auth on, and auth is not declared" in cluster.refusal()
        assert "is ignored" not in cluster.up(auth=False).text
        with cluster.client() as client:
            assert client.get("kept").value == b"yes"

        other = {**cluster.args, "seed": saved(tmp_path / "other.db", plain)}
        assert f"pulumi-etcd restore --file {other['seed']}" in cluster.stack.preview(other).text


@pytest.mark.long
def test_a_whole_seed_works_after_one_that_was_cut_short_or_damaged(snapshots, tmp_path):
    whole, seed = snapshots[0], tmp_path / "seed.db.gz"
    with LocalCluster(tmp_path, seed=saved(seed, whole[: len(whole) // 2])) as cluster:
        assert "it is cut short" in cluster.refusal()

        # With no hash at its end, only etcd's own tool can tell that a page of keys is damaged.
        damaged, (size,) = bytearray(whole[:-32]), struct.unpack_from("<I", whole, 24)
        for page in range(2 * size, len(damaged), size):
            if b"large" in damaged[page : page + size]:
                damaged[page : page + 16] = b"\xff" * 16
        saved(seed, damaged)
        assert "is damaged" in cluster.up(check=False).text

        saved(seed, whole)
        assert "is ignored" not in cluster.up().text
        with cluster.client() as client:
            assert client.get("kept").value == b"yes"
        assert cluster.stack.changes() == {}


@pytest.mark.long
def test_a_seeds_auth_stays_on_when_auth_is_declared(snapshots, tmp_path):
    seed, grants = saved(tmp_path / "old.db", snapshots[1]), {"app": {"read": ["kept"]}}
    with LocalCluster(tmp_path, size=1, seed=seed, auth=grants) as cluster:
        cluster.up()
        with cluster.client() as client:
            assert client.get("kept").value == b"yes"
            with pytest.raises(Rejected, match="permission denied"):
                client.get("large")


@pytest.mark.long
def test_no_replacement_of_a_resource_stops_the_cluster(tmp_path):
    with LocalCluster(tmp_path, size=1) as cluster:
        cluster.up()
        stack, before, outputs = cluster.stack, cluster.pids(), cluster.outputs
        steps = "[default, next], then [next, default], then [next]"
        for target, advice in (("**::main-issuer", steps), ("**::main-members", "all at once")):
            for run in (stack.preview, stack.up):
                refused = run(None, "--replace", target, check=False)
                assert refused.code and advice in refused.text
        assert stack.preview(None, "--replace", "**", check=False).code
        assert stack.outputs() == outputs

        ours = (one["urn"] for one in stack.resources() if "dynamic/etcd" in one["type"])
        # A new root secret is a new key for tokens, which takes a roll.
        others = [urn for urn in ours if not urn.endswith(("-issuer", "-members", "-root-secret"))]
        stack.up(None, *(f"--replace={urn}" for urn in others))
        assert cluster.pids() == before and stack.outputs()["ca_cert"] == outputs["ca_cert"]

        (cluster.root / "stack").unlink()
        stack.preview(None, "--replace", "**::main-issuer")
