from importlib import resources

from pulumi_etcd.local import keeper


def test_a_machine_gives_its_agent_the_allocator_settings_that_were_measured_on_local():
    unit = resources.files("pulumi_etcd.userdata") / "guest/etcd-bootstrap.service"
    assert " ".join(map("=".join, keeper.ALLOCATOR.items())) in unit.read_text()
