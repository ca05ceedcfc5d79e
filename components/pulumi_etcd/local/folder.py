"""Where a local cluster keeps its files. The layout is a stored format."""

from __future__ import annotations

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from etcd_bootstrap.formats.settings import Boot
from etcd_bootstrap.stores.directory import DirectoryStore


@dataclass(frozen=True)
class Folder:
    root: Path

    @property
    def store(self) -> DirectoryStore:
        return DirectoryStore(self.root / "store")

    @property
    def store_url(self) -> str:
        return self.store.path.as_uri()

    @property
    def binaries(self) -> Path:
        return self.root / "etcd"

    @property
    def owner_file(self) -> Path:
        """The file that names the stack which last started members here."""
        return self.root / "stack"

    def disk(self, member: str) -> Path:
        return self.root / "disks" / member

    def home(self, member: str) -> Path:
        return self.root / "agents" / member

    def members(self) -> list[str]:
        """Return the name of every member that has been started here and not retired."""
        found = [*self.root.glob("agents/*-[0-9]"), *self.root.glob("disks/*-[0-9]")]
        return sorted({path.name for path in found})

    def boot(self, member: str, port: int) -> Boot:
        return Boot(
            cluster=self.root.name,
            platform="local",
            member=member,
            store=self.store_url,
            options={"port": str(port)},
            disk=str(self.disk(member)),
            home=str(self.home(member)),
            binaries=str(self.binaries),
            systemd=False,
        )

    def make(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for part in ("store", "disks", "agents", "etcd"):
            (self.root / part).mkdir(mode=0o700, exist_ok=True)
        # The folder holds keys and data, and is usually inside a project's git work tree.
        (self.root / ".gitignore").write_text("*\n")

    def retire(self, member: str) -> None:
        """Set a member's files aside, so that a later member of its name starts empty."""
        (self.root / "retired").mkdir(exist_ok=True)
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        target = Path(tempfile.mkdtemp(prefix=f"{member}-{stamp}-", dir=self.root / "retired"))
        for source, name in ((self.disk(member), "disk"), (self.home(member), "agent")):
            if source.exists():
                source.rename(target / name)
