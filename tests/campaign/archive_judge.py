"""Judging the store: it must restore to what the cluster holds, as far on as the statuses say."""

import tempfile
from pathlib import Path

from etcd_bootstrap.archive import listing, rebuilding, restoring
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.archive.plans import NEWEST
from etcd_bootstrap.errors import AgentError, PlatformError
from etcd_bootstrap.etcd.files import bolt
from etcd_bootstrap.net.grpc.protobuf import flat
from etcd_bootstrap.stores.base import Entry, Stored
from tests.campaign import wire
from tests.campaign.checker import Violation
from tests.campaign.status_judge import OVERCLAIM, SLACK
from tools.etcd import etcd

WRONG_ARCHIVE = "wrong archive"
_DELETION = b"t"
"""Ends the name of a revision's record, if that is of a deletion."""


def judge(scene):
    """Call it at full strength. A copy of the newest data is restored, and the cluster goes on."""
    ground, record = scene.ground, scene.ground.record()
    claims = (s.log for s in ground.statuses() if s.generation == record.generation)
    current = max((log.current for log in claims if log and not log.trouble), default=0)
    ours = scene.until(
        lambda: [b for b in scene.backups() if b.generation == record.generation], "no backup"
    )
    # Harm may go unnoticed for a while, and a later snapshot makes up for it.
    sound = scene.makes_up_for_harm(max(ours))
    try:
        revision, restored = _restored(ground, record)
    except AgentError as error:
        yield Violation(WRONG_ARCHIVE, f"it cannot be restored: {error}")
        return
    scene.seen["archives restored"] += 1
    for machine, held in scene.until(lambda: _held(scene, revision), "no answer").items():
        if differing := {key for key, _ in restored.items() ^ held.items()}:
            detail = f"at revision {revision} it differs from {machine.name} in {min(differing)}"
            yield Violation(WRONG_ARCHIVE, detail)
    promised = scene.clients.last_acknowledged(current - SLACK)
    scene.seen["archives held to the status"] += bool(sound and promised)
    if sound and promised and promised.reply.revision > revision:
        detail = f"the log was said to have {promised}, and it ends at revision {revision}"
        yield Violation(OVERCLAIM, detail)


def _held(scene, revision):
    return scene.clients.ask(scene.ground.machines, lambda etcd: wire.all_at(etcd, revision), 20)


def _restored(ground, record):
    """The revision of the newest data, and each key's revision, value and lease."""
    store = _Store(ground)

    def tools(written_by):
        return etcd(rebuilding.version_for(written_by, ground.versions))

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "db")
        made = restoring.make(listing.read(store, record), NEWEST, Archive(store), tools, file)
        # A snapshot can be a little ahead of the revision in its name.
        revision, found = made.done.point.revision, {}
        for name, stored in bolt.items(file, b"key"):
            if int.from_bytes(name[:8], "big") <= revision:
                key, _, changed, _, value, lease = flat(stored, (b"", 0, 0, 0, b"", 0))
                found[key] = None if name[17:] == _DELETION else (changed, value, lease)
    # A restore raises the revision with a record that has no key.
    return revision, {key: held for key, held in found.items() if key and held}


class _Store:
    """What a restore needs of a ground's store."""

    def __init__(self, ground):
        self._ground = ground

    def read(self, key):
        data = self._ground.read(key)
        return None if data is None else Stored(data, "")

    def entries(self, prefix, after="", most=None):
        return [Entry(key, 0) for key in sorted(self._ground.keys(prefix)) if key > after][:most]

    def download(self, key):
        if (data := self._ground.read(key)) is None:
            raise PlatformError(f"{key} has gone")
        yield data
