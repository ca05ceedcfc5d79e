"""The certificate files that etcd and the agent read."""

from __future__ import annotations

import functools
import os
import ssl
from collections.abc import Iterable
from pathlib import Path

from etcd_bootstrap.errors import FormatError
from etcd_bootstrap.etcd import der
from etcd_bootstrap.etcd.handshake import shake_hands
from etcd_bootstrap.formats.settings import Keys, Pair
from etcd_bootstrap.host import files

PARTIAL_CHAIN = 0x80000
"""The verify flag to trust an intermediate CA, as etcd does. Python 3.9 has no name for it."""
_NOT_YET_VALID = 9
"""OpenSSL's code for a certificate whose lifetime has not begun."""


class TlsFiles:
    """Writes the certificate files, and makes TLS contexts from them.

    etcd reads a certificate and then its key at every handshake. Those two reads are not atomic,
    even from one file, so a renewal that changes a key can fail a handshake that falls between
    them. The client then dials again. Each certificate shares a file with its key, so that a
    renewal is a single rename and a crash never leaves a mismatched pair behind.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.client_ca = folder / "client-ca.pem"
        self.peer_ca = folder / "peer-ca.pem"
        self.server_cert = folder / "server.pem"
        self.peer_cert = folder / "peer.pem"
        self.admin_cert = folder / "admin.pem"
        self.admin_key = folder / "admin-key.pem"
        self.token_key = folder / "token.key"
        self.client_crl = folder / "client.crl"
        self.peer_crl = folder / "peer.crl"

    def write(self, keys: Keys, group: int | None = None) -> None:
        """Write the files, readable by `group`. Unusable keys raise, and change no file."""
        self.folder.mkdir(parents=True, exist_ok=True)
        _set_access(self.folder, 0o750, group)
        wanted = (
            (self.client_ca, keys.client_ca, group),
            (self.peer_ca, keys.peer_ca, group),
            (self.server_cert, _cert_and_key(keys.server), group),
            (self.peer_cert, _cert_and_key(keys.peer), group),
            (self.token_key, keys.token_key, group),
            # etcd does not read these two. The agent loads the pair from the first, and etcdctl
            # takes both.
            (self.admin_cert, _cert_and_key(keys.admin), None),
            (self.admin_key, keys.admin.key, None),
        )
        if not all(_holds(path, text.encode()) for path, text, _ in wanted):
            self._check(keys)
        for path, text, readers in wanted:
            _write_if_changed(path, text.encode(), readers)

    def write_revoked(
        self, clients: Iterable[str] = (), peers: Iterable[str] = (), group: int | None = None
    ) -> None:
        """Write the serials that the client port and the peer port refuse.

        etcd reads a list at every handshake, and refuses everybody if it is missing or cut short.
        So both always exist, even if empty, and each is replaced by one rename.
        """
        _write_if_changed(self.client_crl, der.revocation_list(clients), group)
        _write_if_changed(self.peer_crl, der.revocation_list(peers), group)

    def admin_context(self) -> ssl.SSLContext:
        return _context(ssl.PROTOCOL_TLS_CLIENT, self.client_ca, self.admin_cert)

    def peer_context(self, server_side: bool) -> ssl.SSLContext:
        protocol = ssl.PROTOCOL_TLS_SERVER if server_side else ssl.PROTOCOL_TLS_CLIENT
        return _context(protocol, self.peer_ca, self.peer_cert)

    def _check(self, keys: Keys) -> None:
        """Raise unless each certificate loads with its key, and its lifetime has begun."""
        trial = self.folder / ".trial.pem"
        try:
            for name, pair, trusted in (
                ("server", keys.server, keys.client_ca),
                ("peer", keys.peer, keys.peer_ca),
                ("admin", keys.admin, keys.client_ca),
            ):
                files.write(trial, _cert_and_key(pair).encode())
                _try(name, trial, trusted)
        finally:
            trial.unlink(missing_ok=True)


def _try(name: str, pair: Path, trusted: str) -> None:
    client, server = _bare(ssl.PROTOCOL_TLS_CLIENT), _bare(ssl.PROTOCOL_TLS_SERVER)
    for context in (client, server):
        try:
            context.load_verify_locations(cadata="\n".join(_pem_blocks(trusted)))
        except (ssl.SSLError, ValueError, TypeError):
            kind = "peer" if name == "peer" else "client"
            raise FormatError(f"the {kind} CA is not a PEM certificate") from None
        try:
            context.load_cert_chain(pair, password="")
        except ssl.SSLError:
            raise FormatError(
                f"the {name} certificate and key are not a matching, unencrypted PEM pair"
            ) from None
    try:
        shake_hands(client, server)
    except ssl.SSLError as error:
        # Only this failure ends by waiting. An agent whose certificates have expired must still
        # take them, and its settings with them, in order to report on the cluster.
        if getattr(error, "verify_code", 0) == _NOT_YET_VALID:
            raise FormatError(
                f"the {name} certificate is not valid yet: the clock of the computer that issued "
                "it was ahead, or mine is behind. I take it once its time has come"
            ) from None


def expiry(keys: Keys) -> float:
    """Return the time at which the first of the certificates and CAs expires."""
    bundles = (keys.client_ca, keys.peer_ca, keys.server.cert, keys.peer.cert, keys.admin.cert)
    return min(der.expiry_times("\n".join(bundles)), default=0.0)


@functools.lru_cache(maxsize=4)
def last_expiry(bundle: str) -> float:
    """Return the time at which the last of the CAs in this PEM bundle expires."""
    return max(der.expiry_times(bundle), default=0.0)


def _context(protocol: int, ca: Path, pair: Path) -> ssl.SSLContext:
    context = _bare(protocol)
    context.load_verify_locations(ca)
    context.load_cert_chain(pair)
    return context


def _bare(protocol: int) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    # Host names are not checked: members are dialled by address, and these CAs sign for this
    # cluster.
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.verify_flags |= PARTIAL_CHAIN
    return context


def _pem_blocks(bundle: str) -> list[str]:
    return [match[0] for match in der.CERTIFICATE.finditer(bundle)]


def _cert_and_key(pair: Pair) -> str:
    return f"{pair.cert.strip()}\n{pair.key.strip()}\n"


def _holds(path: Path, data: bytes) -> bool:
    return path.exists() and path.read_bytes() == data


def _write_if_changed(path: Path, data: bytes, group: int | None) -> None:
    if _holds(path, data):
        _set_access(path, 0o640, group)
        return
    # The access rights are set before the rename, so that etcd can read the file at every moment.
    staged = path.with_name(f".{path.name}.next")
    files.write(staged, data)
    _set_access(staged, 0o640, group)
    files.rename(staged, path)


def _set_access(path: Path, mode: int, group: int | None) -> None:
    """Give the path this mode and group. Without a group, only its owner has access."""
    if group is not None:
        os.chown(path, -1, group)
    path.chmod(mode & 0o700 if group is None else mode)
