"""Prints the path of a Python 3.9 that can run the agent's tests."""

from __future__ import annotations

import contextlib
from pathlib import Path

from tools.conda import conda
from tools.folder import ROOT, TOOLS, Unavailable, lock, run

_UV = ("sh", str(ROOT / "tools" / "uv.sh"))


def python39() -> Path:
    venv = TOOLS / "python39"
    python = venv / "bin" / "python"
    with lock("python39"):
        if not python.exists():
            run(*_UV, "venv", "--no-project", "--clear", "--python", _interpreter(), venv)
        run(*_UV, "pip", "sync", "--python", python, ROOT / "tools" / "python39.txt")
        (venv / "lib/python3.9/site-packages/checkout.pth").write_text(f"{ROOT / 'components'}\n")
    return python


def _interpreter() -> str:
    with contextlib.suppress(Unavailable):
        return str(conda("python=3.9") / "bin" / "python")
    return "3.9"  # Without conda, uv finds or downloads one.


if __name__ == "__main__":
    print(python39())
