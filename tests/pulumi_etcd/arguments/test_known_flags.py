import re
import subprocess

import pytest

from etcd_bootstrap.etcd import flags, versions
from pulumi_etcd.arguments import known_flags
from tests.support.etcd import VERSIONS
from tools.etcd import etcd


@pytest.mark.parametrize("series", VERSIONS)
def test_the_real_etcd_has_every_flag_in_the_table(series):
    folder = etcd(series)
    for name in known_flags.of(versions.parse(folder.name)):
        # etcd stops at the first flag that it does not know, or whose value it cannot read.
        command = [folder / "etcd", f"--{name}=1", "--not-a-flag"]
        said = subprocess.run(command, capture_output=True, text=True).stderr
        assert not re.search(f"not defined: -{name}$", said, re.MULTILINE)


def test_every_gate_that_an_error_names_is_one_that_etcd_has():
    said = subprocess.run([etcd("3.6") / "etcd", "--help"], capture_output=True, text=True).stdout
    for name in known_flags.of(versions.parse("3.6.0")) - known_flags.of(versions.parse("3.7.0")):
        with pytest.raises(ValueError, match=r"did you mean|feature gate") as refusal:
            known_flags.check(versions.parse("3.7.0"), {name: "true"})
        for gate in re.findall(r'"(\w+)=true"', str(refusal.value)):
            assert f"{gate}=true|false" in said


@pytest.mark.parametrize("version", ["3.4.22", "3.5.6", "3.6.0", "3.7.1"])
def test_the_agents_defaults_are_flags_that_the_version_has(version):
    parsed = versions.parse(version)
    assert flags.defaults(parsed, {}, check_at_start=True).keys() <= known_flags.of(parsed)


@pytest.mark.parametrize(
    ("version", "name", "words"),
    [
        ("3.5.30", "data-dir", "cannot be set, because"),
        ("3.5.30", "snapshot-cuont", "did you mean snapshot-count"),
        ("3.5.30", "ETCD_MAX_TXN_OPS", "did you mean max-txn-ops"),
        ("3.5.30", "corrupt-check-time", "did you mean experimental-corrupt-check-time"),
        ("3.7.1", "experimental-corrupt-check-time", "did you mean corrupt-check-time"),
        ("3.7.1", "experimental-enable-lease-checkpoint", 'gates to "LeaseCheckpoint=1"'),
        ("3.6.5", "enable-v2", "dropped the v2 API"),
        ("3.4.23", "tls-min-version", "etcd 3.4.23 has no flag"),
    ],
)
def test_a_flag_that_would_stop_etcd_is_refused_with_the_fix(version, name, words):
    with pytest.raises(ValueError, match=words):
        known_flags.check(versions.parse(version), {name: "1"})
