import os
import sys

import pytest

from etcd_bootstrap.etcd import versions
from tests.support import no_cloud
from tests.support.quick import Quick
from tools.etcd import ETCD, release


def pytest_addoption(parser):
    text = "leave out each test that starts etcd, Pulumi's engine or a lab"
    parser.addoption("--quick", action="store_true", help=text)


def pytest_configure(config):
    # For a replay the command takes any release that lies beside the etcd on PATH.
    # A run on another version may not have built the default.
    folders = [str(ETCD / version) for version in (str(versions.DEFAULT), release())]
    os.environ["PATH"] = os.pathsep.join([*folders, os.environ["PATH"]])
    if config.getoption("--quick"):
        config.pluginmanager.register(Quick())


@pytest.fixture(scope="session", autouse=True)
def no_real_cloud():
    with no_cloud.no_real_cloud() as url:
        yield url


@pytest.fixture(autouse=True)
def tracebacks_come_back():
    """A provider's failure turns them off for its whole process, and Pulumi's SDK needs them."""
    yield
    vars(sys).pop("tracebacklimit", None)
