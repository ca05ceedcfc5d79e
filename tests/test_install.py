"""The committed project, as its users get it: by clone, by wheel and by git URL."""

import os
import shutil
import subprocess
import sys

import pytest

from etcd_bootstrap.etcd import versions
from tests.support.engine import Stack
from tests.support.local import PROGRAM, power_off
from tests.support.ports import free_ports
from tools.etcd import link_for_tests
from tools.folder import ROOT

pytestmark = pytest.mark.long
UV = ("sh", ROOT / "tools" / "uv.sh")


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stderr + result.stdout


def install(folder, *requirements):
    run(*UV, "venv", "--python", sys.executable, folder / "venv", cwd=folder)
    run(*UV, "pip", "install", "--python", folder / "venv/bin/python", *requirements, cwd=folder)
    return folder / "venv"


@pytest.fixture(autouse=True)
def only_what_is_installed(monkeypatch):
    # Under `make test-long`, another make would also print the folders that it enters and leaves.
    for name in ("PYTHONPATH", "MAKELEVEL", "MAKEFLAGS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(*UV, "build", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_make_up_in_a_fresh_clone_prints_a_working_line_and_then_changes_nothing(tmp_path):
    clone = tmp_path / "a clone"
    run("git", "clone", ROOT, clone)
    config = clone / "stacks" / "Pulumi.local.yaml"
    config.write_text(config.read_text().replace("2379", str(free_ports(15)[0])))
    run("git", "add", config, cwd=clone)
    # Of the tools that it can use, it gets only a package manager.
    (tmp_path / "bin").mkdir()
    for tool in filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))):
        (tmp_path / "bin" / os.path.basename(tool)).symlink_to(tool)
    (tmp_path / "bin" / "python3").symlink_to(os.path.realpath(sys.executable))
    shell = {"cwd": clone, "env": {**os.environ, "PATH": f"{tmp_path / 'bin'}:/usr/bin:/bin"}}

    def read_back(printed):
        line = printed.strip().splitlines()[-1]
        assert run("sh", "-c", line, **shell).split()[-3:] == ["OK", "hello", "world"]

    try:
        read_back(first := run("make", "up", **shell))
        assert "with Go" not in first
        (version,) = (folder.name for folder in clone.glob(".tools/etcd/3.*"))
        assert version == str(versions.DEFAULT) or f"a new cluster runs etcd {version}" in first
        assert len(list(clone.glob(".state/local/main/disks/*"))) == 3
        again = run("make", "up", **shell)
        assert "unchanged" in again
        assert not any(word in again for word in ("created", "updated", "deleted", "replaced"))
        run("make", "down", **shell)
        read_back(run("make", "up", **shell))
        assert run("git", "diff", cwd=clone) == ""
        assert run("git", "ls-files", "--others", "--exclude-standard", cwd=clone) == ""
    finally:
        power_off(clone / ".state")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_new_project_installs_the_package_and_brings_up_a_cluster(tmp_path, wheel, source):
    link_for_tests()
    if source == "wheel":
        install(tmp_path, wheel, "pip")
    else:
        venv = install(tmp_path, "pip")
        run(venv / "bin/pip", "install", "--no-compile", f"git+{ROOT.as_uri()}")
    stack = Stack(tmp_path / "project", PROGRAM, venv=tmp_path / "venv")
    try:
        stack.up({"base_port": free_ports(15)[0]})
        status = run(tmp_path / "venv/bin/pulumi-etcd", "status", cwd=stack.folder, env=stack.env)
        assert all(f"main-{index}" in status for index in range(3))
        stack.destroy()
    finally:
        power_off(stack.folder)


@pytest.mark.parametrize("extra", ["aws", "gcp", "vsphere", "static"])
def test_each_extra_is_enough_for_its_platform(tmp_path, wheel, extra):
    venv = install(tmp_path, f"{wheel}[{extra}]")
    others = {"aws", "gcp", "vsphere"} - {extra}
    assert not [sdk for sdk in others if list(venv.glob(f"lib/*/site-packages/pulumi_{sdk}"))]
    script = f"""
import importlib, pkgutil
from pulumi_etcd import {extra} as platform
from pulumi_etcd.store import urls
for module in pkgutil.walk_packages(platform.__path__, platform.__name__ + "."):
    importlib.import_module(module.name)
urls.open_store({ {"gcp": "gs://b"}.get(extra, "s3://b?region=us-east-1")!r})
"""
    run(venv / "bin/python", "-c", script, cwd=tmp_path)
