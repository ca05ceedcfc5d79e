"""Pulumi's CLI: conda-forge's, or without conda its maker's release; and the newest, for tests."""

from __future__ import annotations

import hashlib
import os
import platform
import shutil
import sys
import tempfile
import urllib.request
from pathlib import Path

from tools import go
from tools.conda import conda
from tools.folder import BIN, TOOLS, Unavailable, link, lock, run, say

VERSION = "3.125.0"
"""The oldest that is supported, and the one that `make up` and CI run."""
RELEASES = "https://github.com/pulumi/pulumi/releases/download"
_SDK = "github.com/pulumi/pulumi/sdk/v3"
_SCRIPTS = ("cmd/pulumi-language-python-exec", "dist/pulumi-resource-pulumi-python")


def pulumi() -> Path:
    if (BIN / "pulumi").exists():
        return BIN / "pulumi"
    with lock("pulumi"):
        reasons = []
        for source in (_from_conda, from_release):
            try:
                # Pulumi finds its language host beside the file that the link names.
                return link(source())
            except Unavailable as error:
                reasons.append(str(error))
    raise Unavailable("Pulumi's CLI cannot be installed:\n- " + "\n- ".join(reasons))


def under_test() -> Path:
    """The CLI that the variable TEST_PULUMI names: `oldest`, which is the default, or `newest`."""
    choices = {"oldest": pulumi, "newest": newest}
    wanted = os.environ.get("TEST_PULUMI") or "oldest"
    if wanted not in choices:
        raise Unavailable(f"TEST_PULUMI must be {' or '.join(choices)}, not {wanted}")
    return choices[wanted]()


def newest() -> Path:
    """The CLI that `tools/go/pulumi` pins, in a folder of its own.

    Python's language host is in neither of its modules, so that one is conda-forge's.
    """
    version = go.pinned("pulumi", _SDK)
    target = TOOLS / f"pulumi-{version}"
    with lock("pulumi-newest"):
        if not target.exists():
            with tempfile.TemporaryDirectory(dir=TOOLS) as scratch:
                folder = Path(scratch, "bin")
                go.build("pulumi", folder, f"-X {_SDK}/go/common/version.Version={version}")
                shutil.copy(_from_conda().with_name("pulumi-language-python"), folder)
                for script in _SCRIPTS:
                    copy = shutil.copy(go.source("pulumi", _SDK) / "python" / script, folder)
                    os.chmod(copy, 0o755)
                folder.rename(target)
    return target / "pulumi"


def _from_conda() -> Path:
    specs = (f"pulumi-core={VERSION}", f"pulumi-sdk-python={VERSION}")
    return conda(*specs, dependencies=False) / "bin" / "pulumi"


def from_release(releases: str = RELEASES, folder: Path = TOOLS) -> Path:
    target = folder / f"pulumi-{VERSION}"
    if target.exists():
        return target / "pulumi"
    processor = "arm64" if platform.machine() in ("arm64", "aarch64") else "x64"
    name = f"pulumi-v{VERSION}-{sys.platform}-{processor}.tar.gz"
    say(f"downloading {name}")
    try:
        sums = _get(f"{releases}/v{VERSION}/pulumi-{VERSION}-checksums.txt").decode()
        archive = _get(f"{releases}/v{VERSION}/{name}")
    except OSError as error:
        raise Unavailable(f"{releases} cannot be read: {error}") from None
    if [hashlib.sha256(archive).hexdigest(), name] not in map(str.split, sums.splitlines()):
        raise Unavailable(f"{name} does not match the release's checksum")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        Path(scratch, name).write_bytes(archive)
        run("tar", "-xzf", name, cwd=Path(scratch))
        Path(scratch, "pulumi").rename(target)
    return target / "pulumi"


def _get(url: str) -> bytes:
    with urllib.request.urlopen(url, timeout=60) as response:
        return bytes(response.read())
