"""The agent's memory at its worst: it compresses, encrypts and uploads to S3, which is moto."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from bench.databases import database
from bench.figure import Figure
from bench.ours import SHIPPED, Ours
from bench.side import Member, until
from etcd_bootstrap.archive import compression
from etcd_bootstrap.formats.settings import Timeouts
from etcd_bootstrap.formats.store_keys import BACKUPS
from etcd_bootstrap.net.sigv4 import Credentials
from etcd_bootstrap.stores.s3 import Location, S3Store
from etcd_bootstrap.stores.statuses import read_statuses
from tests.support.aws.account import Account
from tests.support.aws.moto import REGION, Moto
from tests.support.encryption import NEW, opened, under


class _InABucket(Ours):
    def __init__(self, url: str):
        super().__init__(1, SHIPPED)
        self._url, self.bucket = url, S3Store(url, lambda: Credentials("bench", "bench"))
        self.timeouts = Timeouts(drill=10.0)
        self.encrypt()

    def publish(self) -> None:
        super().publish()
        for entry in self.store.entries(""):
            self.bucket.upload(entry.key, self.store.download(entry.key))

    def start(self, member: Member) -> None:
        wrapper = Path(__file__).with_name("bucket_agent.py")
        program: list[str | Path] = [wrapper, member.home / "agent.pyz", "agent", "--boot"]
        options = {"port": str(member.machine.ports.client)}
        self.launch(member, program, "local", self._url, options, {})

    def is_proved(self) -> bool:
        statuses = [status for status in read_statuses(self.bucket) if status.generation > 1]
        return any(
            status.last_backup and status.proof and status.proof.proved for status in statuses
        )


def measure(_runs: int) -> Iterator[Figure]:
    """One agent does it all: a restore, a checkpoint, a snapshot and a drill."""
    data = database(1000)
    backup = data.as_backup().stored_as(under(NEW), data.size)
    with contextlib.closing(Moto()) as moto:
        url = Location(Account(moto).bucket, "", REGION, endpoint=moto.url).url
        with _InABucket(url) as ours:
            ours.form()
            ours.wait()
            ours.wipe(ours.members)
            for entry in ours.bucket.entries(BACKUPS):
                ours.bucket.delete(entry.key)
            with open(data.file, "rb") as file:
                plain = compression.decompressed(iter(lambda: file.read(1 << 20), b""))
                opened(ours.bucket, NEW).write(backup.key, plain)
            ours.restore(data.file)
            until(ours.is_proved, every=1.0)
            assert ours.members[0].client.get(data.last_key)
            peak = ours.peak_megabytes()
    label = "an agent's peak memory with 1 GB, encrypted, on S3"
    yield Figure(label, "MB", [peak], [], "under 64 MB", 64)
