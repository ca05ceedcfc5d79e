"""The repository's own program, `__main__.py`, on stack config as people write it."""

import shutil

import pytest

from tests.support.engine import Stack
from tests.support.local import power_off
from tests.support.ports import free_ports
from tools.etcd import link_for_tests
from tools.folder import ROOT


def program(folder, **config):
    stack = Stack(folder, "", config={f"test:{key}": value for key, value in config.items()})
    shutil.copy(ROOT / "__main__.py", folder)
    return stack


def test_two_clusters_run_side_by_side_with_their_own_ports_data_and_cas(tmp_path):
    link_for_tests()
    clusters = {name: {"base_port": free_ports(5)[0]} for name in ("main", "events")}
    stack = program(tmp_path, platform="local", size="1", clients="app", clusters=clusters)
    try:
        stack.up()
        outputs = stack.outputs()
    finally:
        power_off(tmp_path)
    main, events = outputs["clusters"]["main"], outputs["clusters"]["events"]
    assert outputs["endpoints"] == [f"https://127.0.0.1:{clusters['main']['base_port']}"]
    assert list(events["clients"]) == ["app"]
    for output in ("endpoints", "ca_cert", "store_url"):
        assert main[output] != events[output]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"platform": "local", "sizes": 3}, 'sizes is not an argument. Did you mean "size"?'),
        pytest.param({}, "platform must be one of local, aws", marks=pytest.mark.long),
        pytest.param(
            {"platform": "local", "clusters": {"a": {}, "b": {}}},
            'EtcdCluster "b": base_port 2379 gives it ports 2379 to 2393',
            marks=pytest.mark.long,
        ),
    ],
)
def test_bad_config_fails_with_no_traceback_and_makes_nothing(tmp_path, config, message):
    stack = program(tmp_path, **config)
    run = stack.run("up", "--yes", check=False)
    assert run.code != 0
    assert message in run.text
    assert "Traceback" not in run.text
    assert not [resource for resource in stack.resources() if resource["custom"]]
