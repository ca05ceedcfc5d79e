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
from etcd_bootstrap.formats.settings import Settings
from etcd_bootstrap.formats.store_keys import BACKUPS, SETTINGS
from etcd_bootstrap.host import files
from etcd_bootstrap.rules.model.prose import duration
from pulumi_etcd.cli import display, points
from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.cli.target import Target, informed

LATEST = "latest"


def show(target: Target, as_json: bool) -> None:
    catalog, statuses = target.catalog(), target.statuses()
    catalog = informed(catalog, statuses, statuses)
    damaged = catalog.damaged
    found, ranges, now = catalog.listed, _ranges(target, catalog), target.now()
    if as_json:
        listed = [{**document(backup), "damaged": backup.key in damaged} for backup in found]
        spans = list(map(_range_document, ranges))
        print(json.dumps({"format": 1, "backups": listed, "ranges": spans}, indent=2))
        return
    if not found:
        display.say(_none(target))
        return
    rows = [
        (
            name_of(backup),
            duration(max(0, now - backup.time)),
            display.size(backup.size),
            "damaged" * (backup.key in damaged),
        )
        for backup in found
    ]
    print(display.table([("BACKUP", "AGE", "SIZE", ""), *rows]))
    # Not among the results: programs take each line of those for a backup.
    if ranges:
        display.say("\n`restore --at` and `--revision` reach any point from:")
        display.say("\n".join(f"  {each}" for each in ranges))


def _ranges(target: Target, catalog: Catalog) -> list[Range]:
    settings = target.load(Settings, SETTINGS)
    shipped = catalog.chunks or (settings and settings.backups.continuous)
    ranges = catalog.ranges if shipped else ()
    return [each for each in ranges if each.end.time > each.start.time or each is ranges[-1]]


def _range_document(each: Range) -> dict[str, Any]:
    start, end = each.start, each.end
    revisions = {"first_revision": start.revision, "last_revision": end.revision}
    return {"generation": end.generation, "from": start.time, "to": end.time, **revisions}


def download(target: Target, point: Goal | str, output: Path | None) -> None:
    """`point` may be a backup's name."""
    if isinstance(point, Goal):
        folder = (
            output if output and output.is_dir() else _free(output).parent if output else Path()
        )
        with points.scratch(folder) as file:
            path = _path(points.make(target, point, file).backup, output)
            files.write(path, of_database(file))
    else:
        backup = named(target, point)
        path = _path(backup, output)
        files.write(path, checked(target, backup, "Downloading"))
    print(path)


def _path(backup: Backup, output: Path | None) -> Path:
    path = output / name_of(backup) if output and output.is_dir() else output
    return _free(path or Path(name_of(backup)))


def _free(path: Path) -> Path:
    if path.exists():
        raise CommandError(f"{path} exists: remove it, or choose another with --output")
    if not path.parent.is_dir():
        raise CommandError(f"there is no folder {path.parent}")
    return path


def named(target: Target, name: str) -> Backup:
    """By its key, by any part of its name that no other has, or `latest`."""
    found = list_backups(target.store)
    if not found:
        raise CommandError(_none(target))
    if name == LATEST:
        return target.catalog().last_backup or found[-1]
    by_key = {backup.key: backup for backup in found}
    return by_key[one_of(by_key, name, "pulumi-etcd backups")]


def one_of(keys: Collection[str], name: str, listing: str) -> str:
    def fields(key: str) -> list[str]:
        backup = Backup.parse(key)
        return [backup.label, *name_of(backup).split("_")] if backup else []

    # A whole field wins, so that manual-1 can be told from manual-10.
    whole = [key for key in keys if name in fields(key)]
    matches = whole or [key for key in keys if name and name in key]
    if len(matches) != 1:
        count = f"{len(matches)} backups have" if matches else "no backup has"
        raise CommandError(f"{count} {name!r} in the name: see `{listing}`")
    return matches[0]


def _none(target: Target) -> str:
    hint = ": `pulumi-etcd backups --deleted` lists any that its bucket still keeps"
    return f"{target.name} has no backups" + hint * (not target.store_url.startswith("file:"))


def checked(target: Target, backup: Backup, verb: str) -> Iterator[bytes]:
    try:
        yield from verified(display.metered(target.store.download(backup.key), verb, backup.size))
    except Damaged as error:
        raise CommandError(f"{name_of(backup)} is damaged, so choose another: {error}") from None


def name_of(backup: Backup) -> str:
    return backup.key.removeprefix(BACKUPS)


def document(backup: Backup) -> dict[str, Any]:
    return {"name": name_of(backup), "key": backup.key, **asdict(backup)}
