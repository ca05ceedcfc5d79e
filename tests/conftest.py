import pytest

from tests.support import no_cloud
from tests.support.quick import Quick


def pytest_addoption(parser):
    text = "leave out each test that starts etcd, Pulumi's engine or a lab"
    parser.addoption("--quick", action="store_true", help=text)


def pytest_configure(config):
    if config.getoption("--quick"):
        config.pluginmanager.register(Quick())


@pytest.fixture(scope="session", autouse=True)
def no_real_cloud():
    with no_cloud.no_real_cloud() as url:
        yield url
