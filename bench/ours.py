"""Our side: the agent's bundle as it ships, on Python 3.9 and the `local` platform."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench.side import Member, Side, peak_megabytes, pki, until
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.encoding import key_id
from etcd_bootstrap.formats.settings import Adopt, BackupPolicy, EtcdConfig, Settings, Timeouts
from etcd_bootstrap.formats.store_keys import BACKUPS, LOG, PROOF, SETTINGS
from etcd_bootstrap.platforms import local
from etcd_bootstrap.rules.reporting.verdict import progress
from etcd_bootstrap.stores.directory import DirectoryStore
from etcd_bootstrap.stores.statuses import read_statuses
from pulumi_etcd.local import keeper
from pulumi_etcd.userdata import bundle
from tests.support.encryption import NEW, put_program
from tools.python39 import python39

python = functools.cache(python39)
SHIPPED = BackupPolicy(continuous=True)
_NO_BACKUPS = BackupPolicy(interval=0)
"""One run's backup would slow the next run."""


class Ours(Side):
    def __init__(self, size: int, backups: BackupPolicy = _NO_BACKUPS):
        self.backups, self.timeouts = backups, Timeouts()
        self.adopt: Adopt | None = None
        self.wrapper: list[Path] = []
        """A program that is given the bundle, and runs it."""
        self._python, self._keys = python(), documents.dump(pki().keys())
        super().__init__(size)
        self._store = self.root / "store"
        self._store.mkdir()
        self.store = DirectoryStore(self._store)

    def __exit__(self, failure: object, *_: object) -> None:
        """BENCH_LOGS=1 shows where the time went."""
        if failure or os.environ.get("BENCH_LOGS"):
            print(*self.log, sep="\n", file=sys.stderr)
        super().__exit__(failure)

    def add(self, name: str = "") -> Member:
        member = super().add(name)
        (member.home / "agent.pyz").write_bytes(bundle.agent().data)
        (member.home / local.KEYS).write_bytes(self._keys)
        return member

    @property
    def agents(self) -> dict[Member, subprocess.Popen[bytes]]:
        return {member: member.agent for member in self.members if member.agent}

    def keep(self, backup: Path, key: str = "") -> None:
        """Put a backup in the store, under its own name unless a key is given."""
        (self._store / BACKUPS).mkdir(exist_ok=True)
        os.link(backup, self._store / (key or BACKUPS + backup.name))

    def forget_backups(self) -> None:
        for entry in (*self.store.entries(BACKUPS), *self.store.entries(LOG)):
            self.store.delete(entry.key)
        self.store.delete(PROOF)

    def encrypt(self) -> None:
        """Call it before the cluster forms."""
        put_program(self.store)
        self.backups = replace(self.backups, key_ids=(key_id(NEW),))
        keys = documents.dump(replace(pki().keys(), encryption_keys=(NEW,)))
        for member in self.members:
            (member.home / local.KEYS).write_bytes(keys)

    def peak_megabytes(self) -> float:
        """The most memory that any of the agents has had."""
        return max(peak_megabytes(agent.pid) for agent in self.agents.values())

    def form(self) -> None:
        self.grow(self.members)

    def restart(self, member: Member) -> None:
        """Its agent does that."""

    def rejoin(self, member: Member) -> None:
        self.start(member)

    def grow(self, joiners: list[Member]) -> None:
        self.publish()
        for member in joiners:
            self.start(member)

    def restore(self, backup: Path) -> None:
        for member in self.members:
            self.start(member)

    def roll(self) -> None:
        self.publish()
        self.await_settings()

    def await_settings(self) -> None:
        """Until `pulumi up` would end."""
        stored = self.store.read(SETTINGS)
        assert stored
        wanted = documents.fingerprint(stored.data), len(self.members)
        until(lambda: progress(read_statuses(self.store), *wanted).done)

    @property
    def log(self) -> list[str]:
        logs = (path.read_text().splitlines() for path in self.root.glob("*/home/agent.log"))
        return sorted(line for log in logs for line in log)

    def publish(self) -> None:
        settings = Settings(
            "bench",
            len(self.members),
            EtcdConfig(self.tools.name, self.flags),
            members=tuple(member.machine for member in self.members),
            backups=self.backups,
            timeouts=self.timeouts,
            adopt=self.adopt,
        )
        self.store.write(SETTINGS, documents.dump(settings))

    def start(self, member: Member) -> None:
        options = {"port": str(member.machine.ports.client)}
        program: list[str | Path] = [*self.wrapper, member.home / "agent.pyz", "agent", "--boot"]
        self.launch(member, program, "local", self._store.as_uri(), options, {})

    def launch(
        self,
        member: Member,
        program: Sequence[str | Path],
        platform: str,
        store: str,
        options: dict[str, str],
        environment: dict[str, str],
    ) -> None:
        # As the agent's systemd unit and its keeper start it.
        variables = {"PATH": os.environ["PATH"], **keeper.ALLOCATOR, **environment}
        boot = member.boot_document("bench", platform, store, options)
        member.start_agent([self._python, *program], boot, variables)
