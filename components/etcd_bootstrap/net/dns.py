"""A stub resolver. The standard library can look up neither SRV nor TXT records."""

from __future__ import annotations

import re
import secrets
import socket
import struct
import time
from collections.abc import Sequence
from pathlib import Path

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.net import dns_message
from etcd_bootstrap.net.connections import time_left
from etcd_bootstrap.net.dns_message import NO_ERROR, NO_SUCH_NAME, Malformed, Reply, Type

_ROUNDS = 2
_MAX_ALIASES = 8
_CODES = {1: "FORMERR", 2: "SERVFAIL", 4: "NOTIMP", 5: "REFUSED"}


class Resolver:
    def __init__(
        self, servers: Sequence[tuple[str, int]], search: Sequence[str] = (), timeout: float = 2.0
    ) -> None:
        self.servers = list(servers)
        self.search = list(search)
        self._timeout = timeout

    @classmethod
    def system(cls, path: Path = Path("/etc/resolv.conf")) -> Resolver:
        try:
            text = path.read_text(errors="replace")
        except FileNotFoundError:
            text = ""
        except OSError as error:
            raise PlatformError(f"cannot read {path}: {error.strerror}") from None
        lines = [re.split("[#;]", line)[0].split() for line in text.splitlines()]
        servers = [(words[1], 53) for words in lines if words[1:] and words[0] == "nameserver"]
        searches = [words[1:] for words in lines if words[:1] in (["search"], ["domain"])]
        search = [domain for domain in searches[-1] if domain != "."] if searches else []
        return cls(servers or [("127.0.0.1", 53)], search)

    def lookup(self, name: str, kind: Type) -> list[tuple[str, ...]]:
        """Return the data of each record of this kind, following CNAME records.

        The list is empty only if a server says that there is no such record.
        """
        name = first = dns_message.canonical(name)
        asked, reply = name, self._ask(name, kind)
        for _ in range(_MAX_ALIASES + 1):
            here = [record for record in reply.records if record.name == name]
            if found := [record.data for record in here if record.type is kind]:
                return found
            if aliases := [record.data[0] for record in here if record.type is Type.CNAME]:
                name = dns_message.canonical(aliases[0])
            elif name == asked:
                return []
            if all(record.name != name for record in reply.records) or not aliases:
                # A server that does not recurse stops at the alias.
                asked, reply = name, self._ask(name, kind)
        raise PlatformError(f"the CNAME records of {first} do not end")

    def _ask(self, name: str, kind: Type) -> Reply:
        failures = {}
        for server in self.servers * _ROUNDS:
            try:
                reply = self._exchange(server, name, kind)
            except (OSError, UnicodeError, Malformed) as error:
                failures[server] = getattr(error, "strerror", None) or str(error)
                continue
            if reply.code not in (NO_ERROR, NO_SUCH_NAME):
                failures[server] = _CODES.get(reply.code, f"error {reply.code}")
            elif not reply.records and not reply.conclusive:
                failures[server] = "it neither has the zone nor recurses"
            else:
                # Ask this server first from now on, so that one that is down costs one timeout, and
                # not one for each lookup.
                self.servers = [server, *(other for other in self.servers if other != server)]
                return reply
        causes = "; ".join(f"{host}: {cause}" for (host, _), cause in failures.items())
        raise PlatformError(f"no name server answers for the {kind.name} of {name} ({causes})")

    def _exchange(self, server: tuple[str, int], name: str, kind: Type) -> Reply:
        query = dns_message.question(secrets.randbits(16), name, kind)
        reply = self._over_udp(server, query)
        if reply.truncated:
            reply = self._over_tcp(server, query)
        if reply.truncated:
            raise Malformed("its reply is truncated even over TCP")
        return reply

    def _over_udp(self, server: tuple[str, int], query: bytes) -> Reply:
        deadline = time.monotonic() + self._timeout
        family = socket.AF_INET6 if ":" in server[0] else socket.AF_INET
        with socket.socket(family, socket.SOCK_DGRAM) as sock:
            sock.connect(server)
            sock.send(query)
            while True:
                sock.settimeout(time_left(deadline))
                data = sock.recv(65535)
                if data[:2] == query[:2]:
                    return dns_message.parse(data, query)

    def _over_tcp(self, server: tuple[str, int], query: bytes) -> Reply:
        deadline = time.monotonic() + self._timeout
        with socket.create_connection(server, self._timeout) as sock:
            sock.sendall(struct.pack("!H", len(query)) + query)
            data = b""
            while len(data) < 2 + int.from_bytes(data[:2], "big"):
                sock.settimeout(time_left(deadline))
                if not (more := sock.recv(65537)):
                    raise Malformed("its reply is cut short")
                data += more
        return dns_message.parse(data[2:], query)
