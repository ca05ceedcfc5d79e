"""The `age` program that the product pins, in `.tools/cache`."""

from __future__ import annotations

import os
from pathlib import Path
from unittest import mock

from etcd_bootstrap.host import programs
from pulumi_etcd.store import age as pinned_age
from tools.folder import TOOLS, lock

CACHE = TOOLS / "cache"
"""As XDG_CACHE_HOME, it spares a `pulumi up` the download."""


def age(architecture: str = "") -> Path:
    with lock("age"), mock.patch.dict(os.environ, XDG_CACHE_HOME=str(CACHE)):
        return pinned_age.pinned(architecture or programs.architecture())
