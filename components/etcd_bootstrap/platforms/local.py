"""Members as processes on one computer, with a folder for each disk and one for the store."""

from __future__ import annotations

from pathlib import Path
from urllib.parse import unquote, urlsplit

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.machine import Machine, Ports
from etcd_bootstrap.formats.settings import Boot, Keys, Settings
from etcd_bootstrap.platforms.base import Platform, read_file
from etcd_bootstrap.stores.directory import DirectoryStore

HOST = "127.0.0.1"
PORTS = 5
"""How many ports each member takes, counted from `Boot.options["port"]`."""
KEYS = "keys.json"
"""The member's `Keys`, in `Boot.home`."""


def machine(name: str, port: int) -> Machine:
    ports = Ports(*range(port, port + PORTS))
    return Machine(name, HOST, storage_id=name, id=name, address=HOST, ports=ports)


class Local(Platform):
    poll = 0.5

    def __init__(self, boot: Boot) -> None:
        super().__init__(boot, self.open_store(boot.store))

    def open_store(self, url: str) -> DirectoryStore:
        return DirectoryStore(unquote(urlsplit(url).path))

    def keys(self, settings: Settings) -> Keys:
        return documents.load(Keys, read_file(Path(self.boot.home, KEYS), "run `pulumi up`"))

    def me(self, settings: Settings) -> Machine:
        # This does not use the settings, which no longer list a member that is leaving.
        return machine(self.boot.member, int(self.boot.options["port"]))

    def machines(self, settings: Settings) -> list[Machine]:
        return list(settings.members)

    def disk_ready(self) -> bool:
        """Make the disk's folder if it is missing, and return whether it exists.

        A deleted folder counts as a wiped disk. A deleted parent folder is not made again.
        """
        try:
            Path(self.boot.disk).mkdir(mode=0o700, exist_ok=True)
        except OSError:
            return False
        return True

    def listen_hosts(self, me: Machine) -> tuple[str, ...]:
        return (HOST,)
