import base64
import bz2
import hashlib
import os
import subprocess
import sys

from pulumi_etcd.userdata import bundle
from tools.conda import conda

SOURCES = {"__init__.py": "", "b/z.py": "z = 1\n", "b/a.py": "a = 'é'\nb = 2\n", "B.py": "\n"}


def package(folder, sources, newline="\n"):
    for name, text in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8", newline=newline)
    return folder


def test_the_same_source_gives_these_bytes_on_every_python(tmp_path):
    built = bundle.build(package(tmp_path, SOURCES))
    assert built.sha256 == "bcaf7e3ecc467bb043a10f0a81f92683d8450f61aaaf66a5d603e1c87fb8c534"
    assert hashlib.sha256(built.packed.encode()).hexdigest()[:16] == "0bbdf8896c3447b2"
    assert bz2.decompress(base64.b64decode(built.packed)) == built.data


def test_dates_modes_line_endings_and_litter_change_nothing(tmp_path):
    litter = {"__pycache__/a.cpython-311.pyc": "", ".#a.py": "", "a.py~": ""}
    other = package(tmp_path / "other", dict(reversed({**SOURCES, **litter}.items())), "\r\n")
    os.utime(other / "B.py", (0, 0))
    (other / "B.py").chmod(0o700)
    assert bundle.build(other) == bundle.build(package(tmp_path / "one", SOURCES))


def test_it_runs_on_a_bare_python_3_9(tmp_path):
    (tmp_path / "agent.pyz").write_bytes(bundle.agent().data)
    command = [
        conda("python=3.9") / "bin/python",
        "-I",
        "-S",
        tmp_path / "agent.pyz",
        "agent",
        "--help",
    ]
    assert "--boot" in subprocess.check_output(command, text=True)


def test_the_agents_bytecode_is_kept_and_never_outlives_its_source(tmp_path):
    def says(text, command="agent"):
        sources = {"__init__.py": "", "__main__.py": f"def main(): print({text})"}
        (tmp_path / "agent.pyz").write_bytes(bundle.build(package(tmp_path / "p", sources)).data)
        run = [sys.executable, "-I", tmp_path / "agent.pyz", command]
        return int(subprocess.check_output(run))

    assert says(1, "order") == 1 and not (tmp_path / "bytecode").exists()
    assert says(1) == 1
    (kept,) = (tmp_path / "bytecode").glob("*__main__*")
    written = kept.stat().st_ino
    assert says(1) == 1 and kept.stat().st_ino == written
    assert says(2) == 2
    whole = kept.read_bytes()
    for torn in (b"", whole[:20], whole[:-5], bytes(len(whole)), whole[:16].ljust(99, b"\0")):
        kept.write_bytes(torn)
        assert says(2) == 2 and len(kept.read_bytes()) == len(whole)
