import pytest

from tests.support import no_cloud


@pytest.fixture(scope="session", autouse=True)
def no_real_cloud():
    with no_cloud.no_real_cloud() as url:
        yield url
