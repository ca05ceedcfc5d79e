"""`pulumi-etcd verify`: a restore drill that leaves the cluster and its store alone."""

from __future__ import annotations

import time

from etcd_bootstrap.archive import proving
from etcd_bootstrap.errors import Damaged
from etcd_bootstrap.etcd.files import snapshot
from etcd_bootstrap.formats import chains
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.proof import Checkpoint
from etcd_bootstrap.host import files
from pulumi_etcd.cli import backups, points
from pulumi_etcd.cli.display import moment, say
from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.cli.target import Target
from pulumi_etcd.store.archive import Archive


def verify(target: Target) -> None:
    archive, started = Archive.read(target.store, target.record()), time.monotonic()
    if not archive.backups:
        raise CommandError(f"{target.name} has no backups")
    bases = chains.bases(archive.backups, archive.backups[-1].generation)
    checkpoint = proving.read_proof(target.store, archive.lineage).checkpoint
    before = [base for base in bases if checkpoint and _precedes(base, checkpoint)]
    if not bases:
        _open(target, archive.backups[-1])
    # A newer backup may have mended a gap, which the older one then cannot cross.
    elif (
        before
        and chains.reach(archive.chunks, bases[-1].generation, before[-1].index) >= bases[-1].index
    ):
        _replay(target, before[-1], checkpoint)
    else:
        before = []
    if bases and bases[-1] not in before:
        _replay(target, bases[-1], None)
    if not (bases and before):
        say("Warning: the cluster has recorded no hash for that data, so none was compared.")
    print(f"Verified in {time.monotonic() - started:.0f} s.")


def _precedes(base: Backup, checkpoint: Checkpoint) -> bool:
    same = base.generation == checkpoint.generation
    return same and base.index <= checkpoint.index and base.time <= checkpoint.time


def _replay(target: Target, base: Backup, checkpoint: Checkpoint | None) -> None:
    name = backups.name_of(base)
    say(f"Replaying the log onto {name}")
    with points.scratch() as file:
        try:
            end = proving.prove(target.store, base, points.tools_of(target)(base), file, checkpoint)
        except (Damaged, proving.Disproved) as error:
            raise CommandError(f"a restore from {name} fails: {error}") from None
    print(
        f"{name} and {end.entries} later entries restore to revision {end.backup.revision}, "
        f"last changed by {moment(end.time)}."
    )
    if checkpoint:
        found, when = checkpoint.hash, moment(checkpoint.time)
        print(f"At revision {found.revision} the hash is {found.value}, as it was at {when}.")


def _open(target: Target, backup: Backup) -> None:
    """One that no log follows."""
    with points.scratch() as file:
        files.write(file, backups.checked(target, backup, "Downloading"))
        revision = snapshot.revision(points.tools_of(target)(backup), file)
    print(f"{backups.name_of(backup)} is whole, at revision {revision}.")
