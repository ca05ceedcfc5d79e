"""Python programs that the tests run as clients, each in an environment of its own."""

from __future__ import annotations

import sys
from pathlib import Path

from tools.folder import TOOLS, lock, run, say


def pytorch() -> Path:
    """The interpreter that has PyTorch and python-etcd."""
    return _interpreter("pytorch", "torch==2.13.0", "python-etcd==0.4.5")


def patroni() -> Path:
    """The interpreter that has Patroni."""
    return _interpreter("patroni", "patroni[etcd3,psycopg3]==4.1.6")


def _interpreter(name: str, *packages: str) -> Path:
    folder = TOOLS / name
    python, whole = folder / "bin" / "python", folder / ".whole"
    with lock(name):
        if not whole.exists():
            say(f"installing {' '.join(packages)}")
            run(sys.executable, "-m", "venv", "--clear", folder)
            run(python, "-m", "pip", "install", "--quiet", "--no-compile", *packages)
            whole.touch()
    return python
