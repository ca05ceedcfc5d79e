import io
from dataclasses import dataclass

import pytest

from pulumi_etcd.cli.main import main


@dataclass(frozen=True)
class Ran:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs `pulumi-etcd` in this process. `typed` is its standard input.

    It must exit with `code`, unless that is None.
    """
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def run(*arguments, typed="", code=0):
        capsys.readouterr()
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        try:
            ended = main(list(map(str, arguments)))
        except SystemExit as usage:
            ended = usage.code
        ran = Ran(ended, *capsys.readouterr())
        assert code in (None, ran.code), ran
        return ran

    return run
