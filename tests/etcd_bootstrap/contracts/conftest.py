"""Runs each contract against every adapter in `stores/` or `discoveries/`.

An adapter is a file with a class `World`, made as `World(stack, tmp_path, monkeypatch)`, where
`stack` is an `ExitStack` that closes after the test. A test that is decorated with `needs` runs
only against the worlds that have those methods: a folder has no credentials to expire.
"""

import contextlib
import importlib
from pathlib import Path

import pytest


def pytest_generate_tests(metafunc):
    folder = metafunc.module.__name__.rpartition("test_")[2]
    names = sorted(path.stem for path in Path(__file__).with_name(folder).glob("*.py"))
    package = f"tests.etcd_bootstrap.contracts.{folder}"
    worlds = {name: importlib.import_module(f"{package}.{name}").World for name in names}
    needed = getattr(metafunc.function, "needs", ())
    able = {name: kind for name, kind in worlds.items() if all(hasattr(kind, n) for n in needed)}
    assert able, f"no adapter has {needed}"
    each = [pytest.param(k, id=name, marks=getattr(k, "marks", ())) for name, k in able.items()]
    metafunc.parametrize("world", each, indirect=True)


@pytest.fixture
def world(request, tmp_path, monkeypatch):
    monkeypatch.setattr("etcd_bootstrap.net.retry.FIRST_PAUSE", 0.001)
    with contextlib.ExitStack() as stack:
        yield request.param(stack, tmp_path, monkeypatch)
