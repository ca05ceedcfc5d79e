import base64
import email
import gzip
import os
import random
import re
import subprocess
import sys

import pytest

from etcd_bootstrap.formats.settings import Boot
from pulumi_etcd.aws.spec import CARRIER as AWS
from pulumi_etcd.gcp.spec import CARRIER as GCP
from pulumi_etcd.static.cluster import CARRIER as ANYWHERE
from pulumi_etcd.userdata import bundle, script
from pulumi_etcd.userdata.carriers import UserData
from pulumi_etcd.vsphere.guest import agent_guestinfo
from pulumi_etcd.vsphere.spec import CARRIER as VSPHERE

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43


def noise(length):
    return random.Random(length).randbytes(length).hex()[:length]


LARGEST = Boot(
    noise(63),
    "aws",
    member=noise(66),
    store=f"s3://{noise(62)}/{noise(256)}?region=ap-southeast-7&kms_key={noise(130)}",
    template=noise(16),
    options={"region": noise(20), "secret": noise(600), "interface": noise(21), "id": noise(255)},
)
LIMITS = [
    pytest.param(AWS, base64.b64decode, 16_384, id="aws"),
    pytest.param(GCP, str.encode, 256 * 1024, id="gcp"),
    pytest.param(VSPHERE, str.encode, 64 * 1024, id="vsphere"),
]


@pytest.mark.parametrize(("carrier", "counted", "limit"), LIMITS)
def test_the_largest_settings_fit_with_room_for_the_users_own(carrier, counted, limit):
    data = UserData(carrier, [f"#!/bin/sh\n# {noise(4000)}\n"], [KEY] * 5)
    assert len(counted(data.render(LARGEST))) <= limit


@pytest.mark.parametrize("carrier", [AWS, GCP, VSPHERE], ids=lambda carrier: carrier.name)
def test_too_much_is_refused_before_any_id_is_known(carrier):
    with pytest.raises(ValueError, match=rf"{carrier.name} allows [\d,]+\. Shorten cloud_init"):
        UserData(carrier, [f"#!/bin/sh\n# {noise(carrier.limit)}"])


def test_whatever_passes_at_preview_still_fits_with_the_real_ids():
    low, high = 0, 32_768
    while high - low > 64:
        middle = (low + high) // 2
        try:
            data, low = UserData(AWS, [f"#!{noise(middle)}"]), middle
        except ValueError:
            high = middle
    assert 15_000 < len(base64.b64decode(data.render(LARGEST))) <= 16_384


def test_every_process_renders_the_same_bytes():
    program = """if True:
        from etcd_bootstrap.formats.settings import Boot
        from pulumi_etcd.userdata.bundle import Bundle
        from pulumi_etcd.aws.spec import CARRIER as AWS
        from pulumi_etcd.userdata.carriers import UserData
        data = UserData(AWS, ["#!/bin/sh"], agent=Bundle(b""))
        print(data.render(Boot("a", "aws", options=dict.fromkeys({"x", "y", "z"}, ""))))
    """
    one, two = (
        subprocess.check_output([sys.executable, "-c", program], env={**os.environ, **variables})
        for variables in ({"PYTHONHASHSEED": "1"}, {"PYTHONHASHSEED": "2", "TZ": "Asia/Tokyo"})
    )
    assert one == two


def test_parts_arrive_unchanged_and_the_script_comes_last():
    parts = ["#cloud-config\nhostname: é\n", "#!/bin/sh\necho --\n--\nContent-Type: x\n\n"]
    data = UserData(AWS, parts)
    message = email.message_from_bytes(gzip.decompress(base64.b64decode(data.render(LARGEST))))
    received = [part.get_payload(decode=True).decode() for part in message.get_payload()]
    assert received == [*parts, script.resume_hook(), data.script(LARGEST)]


def test_gcp_keeps_the_users_parts_apart_from_the_script():
    assert UserData(GCP).without_script() == ""
    data = UserData(GCP, ["#!/bin/sh\nmine"])
    assert "\nmine" in data.without_script()
    assert "pulumi-etcd" not in data.without_script()
    assert data.render(LARGEST) == data.script(LARGEST)


@pytest.mark.parametrize("carrier", [AWS, GCP, VSPHERE], ids=lambda carrier: carrier.name)
def test_user_data_that_has_a_limit_does_not_grow_with_the_agent(carrier):
    small, large = (bundle.Bundle(random.Random(0).randbytes(size)) for size in (1, 500_000))
    one, two = (len(UserData(carrier, agent=agent).script(LARGEST)) for agent in (small, large))
    assert one == two


def test_the_agent_takes_at_most_half_of_a_vms_configuration_file():
    """The .vmx file holds 1 MB by default. User-data, settings and the status need the rest."""
    pieces = agent_guestinfo(bundle.agent())
    assert sum(len(key) + len(piece) for key, piece in pieces.items()) <= 500_000


def test_each_guestinfo_key_fits_and_together_they_hold_the_agent():
    agent = bundle.Bundle(random.Random(0).randbytes(100_000))
    pieces = agent_guestinfo(agent)
    assert list(pieces) == [f"guestinfo.pulumi-etcd.agent.{number}" for number in range(3)]
    assert all(len(piece) <= 64 * 1024 and len(piece) % 4 == 0 for piece in pieces.values())
    assert "".join(pieces.values()) == agent.packed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cloud_init": ["packages: [vim]"]}, "cloud_init would be ignored"),
        ({"cloud_init": ["#!", "#cloud-config\na: ["]}, "cloud_init is not valid YAML"),
        ({"cloud_init": ["#cloud-config\n- a"]}, "cloud_init must be a mapping"),
        ({"ssh_keys": ["~/.ssh/id_ed25519.pub"]}, "ssh_keys[0] is not a public key"),
        ({"ssh_keys": [f"{KEY}\n{KEY}"]}, "ssh_keys[0] is not a public key"),
    ],
)
def test_what_the_machine_would_ignore_is_refused(options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        UserData(ANYWHERE, **options)


def test_a_private_key_is_refused_without_being_repeated():
    with pytest.raises(ValueError, match="not a public key") as refusal:
        UserData(AWS, ssh_keys=["-----BEGIN OPENSSH PRIVATE KEY-----\nhush"])
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize("folder", ["/a b", "/a/../b", "relative", "/", "/a\nUser=root", "/%h"])
def test_a_folder_that_would_need_quoting_is_refused(folder):
    with pytest.raises(ValueError, match="give an absolute path"):
        UserData(AWS).render(Boot("a", "aws", disk=folder))


def test_a_program_that_the_image_lacks_is_installed_through_the_proxy_or_named(tmp_path):
    rendered = UserData(AWS, proxy="http://proxy:3128").script(Boot("main", "aws"))
    loop = re.search(r"^for need in.*?^done", rendered, re.M | re.S)[0]
    for name in ("mkfs.ext4", "resize2fs", "ip", "env"):
        (tmp_path / name).symlink_to("/usr/bin/env")

    def boot():
        program = f'set -e; trap \'echo "$step"\' EXIT; try() {{ "$@"; }}\n{loop}'
        options = {"env": {"PATH": str(tmp_path)}, "capture_output": True, "text": True}
        return subprocess.run(["/bin/sh", "-c", program], **options)

    assert boot().returncode and boot().stdout.startswith("looking for blkid")
    (tmp_path / "dnf").write_text('#!/bin/sh\necho "$https_proxy" "$@"')
    (tmp_path / "dnf").chmod(0o755)
    assert boot().stdout.startswith("http://proxy:3128 install -y util-linux\n")
