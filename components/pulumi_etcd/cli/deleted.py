"""`pulumi-etcd backups --deleted` and `--recover`."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from etcd_bootstrap.archive.chains import uncovered
from etcd_bootstrap.errors import AgentError, Damaged
from etcd_bootstrap.etcd.files.snapshot import verified
from etcd_bootstrap.formats.backup import Backup
from etcd_bootstrap.formats.chunk import Chunk
from etcd_bootstrap.formats.store_keys import BACKUPS, LOG
from etcd_bootstrap.rules.model.prose import duration
from pulumi_etcd.cli import backups, display
from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.cli.target import Target
from pulumi_etcd.store.versions import History, Versions, versions_of

ALL = "all"


def show(target: Target, as_json: bool) -> None:
    found = _lost(_versions(target))
    # It is the bucket that dates a deletion, not the agents.
    now = target.store.now() or target.now()
    if as_json:
        print(json.dumps({"format": 1, "deleted": list(map(_document, found))}, indent=2))
        return
    if not found:
        display.say(_nothing(target))
        return
    rows = [
        (
            one["name"],
            display.size(one["size"]),
            one["state"] + (f" {duration(max(0, now - one['since']))} ago" if one["since"] else ""),
        )
        for one in map(_document, found)
    ]
    print(display.table([("BACKUP", "SIZE", ""), *rows]))


def recover(target: Target, name: str, as_json: bool) -> None:
    versions = _versions(target)
    found = {history.key: history for history in _lost(versions)}
    chunks = _recover_log(target, versions) if name == ALL else 0
    if not (found or chunks):
        raise CommandError(_nothing(target))
    if name == backups.LATEST:
        name = list(found)[-1]
    keys = found if name == ALL else [backups.one_of(found, name, "pulumi-etcd backups --deleted")]
    recovered = []
    # Newest first: agents that wait for a backup take the best one that they see.
    for key in reversed(list(keys)):
        try:
            _recover(target, versions, found[key])
        except AgentError as error:
            display.say(f"{key.removeprefix(BACKUPS)} is not recovered: {error}")
            continue
        recovered.append(key.removeprefix(BACKUPS))
        if not as_json:
            print(recovered[-1], flush=True)
    if as_json:
        print(json.dumps({"format": 1, "recovered": recovered}, indent=2))
    if recovered:
        display.say("The agents prune these as before: download any that you want to keep.")
    if len(recovered) < len(keys):
        raise CommandError(f"{len(keys) - len(recovered)} of {len(keys)} could not be recovered")


def _recover_log(target: Target, versions: Versions) -> int:
    """First, since agents that wait would restore a backup without it. Gives the count of chunks.

    Most deleted chunks were merged, so the longest come first, and spare those that they cover.
    """
    lost: dict[Chunk, History] = {}
    live: list[Chunk] = []
    for history in versions.histories(LOG):
        if history.versions and (chunk := Chunk.parse(history.key)):
            if _intact(versions, history):
                live.append(chunk)
            else:
                lost[chunk] = history
    count = 0
    for lineage in {chunk.lineage for chunk in lost}:
        held = [chunk for chunk in live if chunk.lineage == lineage]
        lacking = uncovered((chunk for chunk in lost if chunk.lineage == lineage), held)
        reached = 0, 0
        for chunk in sorted(lacking, key=lambda c: (c.generation, c.first, -c.last)):
            if (chunk.generation, chunk.last) > reached:
                versions.put_back(lost[chunk], lost[chunk].versions[0])
                reached, count = (chunk.generation, chunk.last), count + 1
    if count:
        display.say(f"{count} chunks of the log are recovered.")
    return count


def _versions(target: Target) -> Versions:
    versions = versions_of(target.store)
    if versions is None:
        raise CommandError(
            f"the store of {target.name} is a folder, which keeps nothing that was deleted: copy "
            f"the files back into {BACKUPS} from a snapshot of its filesystem"
        )
    return versions


def _lost(versions: Versions) -> list[History]:
    """Oldest data first."""
    every = versions.histories(BACKUPS)
    found = [one for one in every if one.versions and not _intact(versions, one)]
    return sorted(
        found, key=lambda one: (Backup.parse(one.key) or Backup(0, 0, 0, "", ""), one.key)
    )


def _intact(versions: Versions, history: History) -> bool:
    """A backup or a chunk is written once, so its first version is the true one."""
    first, live = history.versions[0], history.live
    if live is None or live.size != first.size:
        return False
    return live.digest == first.digest or (
        first.readable and _digest(versions.read(first)) == _digest(versions.read(live))
    )


def _recover(target: Target, versions: Versions, history: History) -> None:
    """The oldest version that is whole: the first may have expired, and left what replaced it."""
    key, first, was_live = history.key, history.versions[0], history.live
    if all(one.digest == first.digest for one in history.versions) or not Backup.parse(key):
        versions.put_back(history, first)
        return
    for number in [one.id for one in history.versions]:
        version = next((one for one in history.versions if one.id == number), None)
        if version is None or (version.readable and not _whole(versions.read(version))):
            continue
        if not version.live:
            versions.put_back(history, version)
        if version.readable or _whole(target.store.download(key)):
            return
        # It could be checked only in place, where it has displaced the live one.
        history = next(one for one in versions.histories(key) if one.key == key)
    if history.live and not was_live:
        target.store.delete(key)
    raise Damaged("every version that the bucket keeps is damaged")


def _whole(chunks: Iterable[bytes]) -> bool:
    try:
        for _ in verified(chunks):
            pass
    except Damaged:
        return False
    return True


def _digest(chunks: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.digest()


def _document(history: History) -> dict[str, Any]:
    first, backup = history.versions[0], Backup.parse(history.key)
    return {
        **(backups.document(backup) if backup else {}),
        "name": history.key.removeprefix(BACKUPS),
        "key": history.key,
        "size": first.size,
        "state": "overwritten" if history.live else "deleted",
        "since": first.ended,
    }


def _nothing(target: Target) -> str:
    return f"the bucket of {target.name} keeps no backup that was deleted or overwritten"
