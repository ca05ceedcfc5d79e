"""`pulumi-etcd backups` and `download`, and naming a backup."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from etcd_bootstrap.archive.catalog import Catalog, Range
from etcd_bootstrap.archive.listing import list_backups
from etcd_bootstrap.archive.plans import Goal
from etcd_bootstrap.errors import Damaged
from etcd_bootstrap.etcd.files.snapshot import of_database, verified
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.documents import fingerprint
from etcd_bootstrap.formats.settings import Settings
from etcd_bootstrap.formats.store_keys import BACKUPS, SETTINGS
from etcd_bootstrap.host import files
from etcd_bootstrap.rules.model.prose import duration
from pulumi_etcd.cli import display, points
from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.cli.target import Target

LATEST = "latest"


def show(target: Target, as_json: bool) -> None:
    catalog = target.catalog_with_findings()
    damaged = catalog.damaged
    found = catalog.listed
    ranges = _ranges(target, catalog)
    now = target.now()
    if as_json:
        listed = [{**document(backup), "damaged": backup.key in damaged} for backup in found]
        spans = list(map(_range_document, ranges))
        print(json.dumps({"format": 1, "backups": listed, "ranges": spans}, indent=2))
        return
    if not found:
        display.say(_no_backups_message(target))
        return
    rows = [
        (
            id_of(backup.key),
            display.moment(backup.time),
            duration(max(0, now - backup.time)),
            str(backup.generation),
            str(backup.revision),
            backup.version,
            backup.label,
            display.size(backup.size),
            "damaged" if backup.key in damaged else "",
        )
        for backup in found
    ]
    titles = "ID", "TAKEN", "AGE", "GENERATION", "REVISION", "ETCD", "KIND", "SIZE", ""
    print(display.table([titles, *rows]))
    # These go to standard error, since programs take each line of the table for a backup.
    if ranges:
        display.say("\n`restore --at` and `--revision` reach any point from:")
        display.say("\n".join(f"  {each}" for each in ranges))


def _ranges(target: Target, catalog: Catalog) -> list[Range]:
    """Return the spans in which any moment can be restored."""
    settings = target.load(Settings, SETTINGS)
    shipped = catalog.chunks or (settings and settings.backups.continuous)
    ranges = catalog.ranges if shipped else ()
    return [each for each in ranges if each.end.time > each.start.time or each is ranges[-1]]


def _range_document(span: Range) -> dict[str, Any]:
    start, end = span.start, span.end
    revisions = {"first_revision": start.revision, "last_revision": end.revision}
    return {"generation": end.generation, "from": start.time, "to": end.time, **revisions}


def download(target: Target, point: Goal | str, output: Path | None) -> None:
    """Save `point`, which is a moment or a backup's name, as a snapshot file."""
    if isinstance(point, Goal):
        if output is None:
            folder = Path()
        elif output.is_dir():
            folder = output
        else:
            folder = _require_unused(output).parent
        with points.scratch(folder) as file:
            path = _output_path(points.make(target, point, file).backup, output)
            files.write(path, of_database(file))
    else:
        backup = named(target, point)
        path = _output_path(backup, output)
        files.write(path, checked(target, backup, "Downloading"))
    print(path)


def _output_path(backup: Backup, output: Path | None) -> Path:
    name = backup.plain_key.removeprefix(BACKUPS)
    path = output / name if output and output.is_dir() else output
    return _require_unused(path or Path(name))


def _require_unused(path: Path) -> Path:
    if path.exists():
        raise CommandError(f"{path} exists: remove it, or choose another with --output")
    if not path.parent.is_dir():
        raise CommandError(f"there is no folder {path.parent}")
    return path


def named(target: Target, name: str) -> Backup:
    """Find a backup by its ID, its key, any part of its name that no other has, or as `latest`."""
    found = list_backups(target.store)
    if not found:
        raise CommandError(_no_backups_message(target))
    if name == LATEST:
        return target.catalog_with_findings().last_backup or found[-1]
    by_key = {backup.key: backup for backup in found}
    return by_key[one_of(by_key, name, "pulumi-etcd backups")]


def one_of(keys: Collection[str], name: str, listing: str) -> str:
    """Return the one key that `name` matches. `listing` is the command that an error suggests."""

    def fields(key: str) -> list[str]:
        backup = Backup.parse(key)
        return [id_of(key), backup.label, *name_of(backup).split("_")] if backup else []

    # A match of a whole field of the name wins, so that manual-1 can be told from manual-10.
    whole = [key for key in keys if name in fields(key)]
    matches = whole or [key for key in keys if name and name in key]
    if len(matches) != 1:
        count = f"{len(matches)} backups have" if matches else "no backup has"
        raise CommandError(f"{count} {name!r} in the name: see `{listing}`")
    return matches[0]


def _no_backups_message(target: Target) -> str:
    message = f"{target.name} has no backups"
    if target.store_url.startswith("file:"):
        return message
    return f"{message}: `pulumi-etcd backups --deleted` lists any that its bucket still keeps"


def checked(target: Target, backup: Backup, verb: str) -> Iterator[bytes]:
    """Yield a backup as a plain snapshot, with a progress bar. Fail if its checksum is wrong."""
    stored = display.metered(target.store.download(backup.key), verb, backup.size)
    try:
        yield from verified(target.archive.decoded(backup.key, stored))
    except Damaged as error:
        raise CommandError(f"{name_of(backup)} is damaged, so choose another: {error}") from None


def name_of(backup: Backup) -> str:
    return backup.key.removeprefix(BACKUPS)


def id_of(key: str) -> str:
    """Return a short name for people to type."""
    return fingerprint(key.encode())[:7]


def described(backup: Backup) -> str:
    return f"{id_of(backup.key)} ({backup.label}, revision {backup.revision})"


def document(backup: Backup) -> dict[str, Any]:
    return {"id": id_of(backup.key), "name": name_of(backup), "key": backup.key, **asdict(backup)}
