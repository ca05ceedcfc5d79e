"""The certificate files that etcd and the agent read."""

from __future__ import annotations

import base64
import calendar
import functools
import os
import re
import ssl
import time
from pathlib import Path

from etcd_bootstrap.errors import FormatError
from etcd_bootstrap.formats.settings import Keys, Pair
from etcd_bootstrap.host import files

PARTIAL_CHAIN = 0x80000
"""The verify flag to trust an intermediate CA, as etcd does. Python 3.9 has no name for it."""
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----(.*?)-----END CERTIFICATE-----", re.DOTALL)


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

    def write(self, keys: Keys, group: int | None = None) -> None:
        """Write the files, readable by `group`. Keys that do not load raise, and change no file."""
        self.folder.mkdir(parents=True, exist_ok=True)
        _set_access(self.folder, 0o750, group)
        self._check(keys)
        for path, text in (
            (self.client_ca, keys.client_ca),
            (self.peer_ca, keys.peer_ca),
            (self.server_cert, _cert_and_key(keys.server)),
            (self.peer_cert, _cert_and_key(keys.peer)),
        ):
            _write_if_changed(path, text, group)
        # etcd does not read these two. The agent loads the pair from the first, and etcdctl takes
        # both.
        _write_if_changed(self.admin_cert, _cert_and_key(keys.admin), None)
        _write_if_changed(self.admin_key, keys.admin.key, None)

    def admin_context(self) -> ssl.SSLContext:
        return _context(ssl.PROTOCOL_TLS_CLIENT, self.client_ca, self.admin_cert)

    def peer_context(self, server_side: bool) -> ssl.SSLContext:
        protocol = ssl.PROTOCOL_TLS_SERVER if server_side else ssl.PROTOCOL_TLS_CLIENT
        return _context(protocol, self.peer_ca, self.peer_cert)

    def _check(self, keys: Keys) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        for name, bundle in (("client", keys.client_ca), ("peer", keys.peer_ca)):
            try:
                context.load_verify_locations(cadata="\n".join(_pem_blocks(bundle)))
            except (ssl.SSLError, ValueError, TypeError):
                raise FormatError(f"the {name} CA is not a PEM certificate") from None
        trial = self.folder / ".trial.pem"
        try:
            for name, pair in (("server", keys.server), ("peer", keys.peer), ("admin", keys.admin)):
                files.write(trial, _cert_and_key(pair).encode())
                try:
                    context.load_cert_chain(trial, password="")
                except ssl.SSLError:
                    raise FormatError(
                        f"the {name} certificate and key are not a matching, unencrypted PEM pair"
                    ) from None
        finally:
            trial.unlink(missing_ok=True)


def expiry(keys: Keys) -> float:
    """Return the time at which the first of the certificates and CAs expires."""
    bundles = (keys.client_ca, keys.peer_ca, keys.server.cert, keys.peer.cert, keys.admin.cert)
    return min(_expiry_times("\n".join(bundles)), default=0.0)


@functools.lru_cache(maxsize=4)
def last_expiry(bundle: str) -> float:
    """Return the time at which the last of the CAs in this PEM bundle expires."""
    return max(_expiry_times(bundle), default=0.0)


def _expiry_times(bundle: str) -> list[float]:
    try:
        return [_not_after(base64.b64decode(body)) for body in _CERTIFICATE.findall(bundle)]
    except (ValueError, IndexError):
        raise FormatError("a certificate is not valid PEM") from None


def _context(protocol: int, ca: Path, pair: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    # Host names are not checked: members are dialled by address, and these CAs sign for this
    # cluster.
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.verify_flags |= PARTIAL_CHAIN
    context.load_verify_locations(ca)
    context.load_cert_chain(pair)
    return context


def _pem_blocks(bundle: str) -> list[str]:
    return [match[0] for match in _CERTIFICATE.finditer(bundle)]


def _cert_and_key(pair: Pair) -> str:
    return f"{pair.cert.strip()}\n{pair.key.strip()}\n"


def _write_if_changed(path: Path, text: str, group: int | None) -> None:
    if path.exists() and path.read_bytes() == text.encode():
        _set_access(path, 0o640, group)
        return
    # The access rights are set before the rename, so that etcd can read the file at every moment.
    staged = path.with_name(f".{path.name}.next")
    files.write(staged, text.encode())
    _set_access(staged, 0o640, group)
    files.rename(staged, path)


def _set_access(path: Path, mode: int, group: int | None) -> None:
    """Give the path this mode and group. Without a group, only its owner has access."""
    if group is not None:
        os.chown(path, -1, group)
    path.chmod(mode & 0o700 if group is None else mode)


def _elements(der: bytes) -> list[tuple[int, bytes]]:
    """Return the tag and content of each DER value in a series of them."""
    found, at = [], 0
    while at < len(der):
        tag, size, at = der[at], der[at + 1], at + 2
        if size & 0x80:
            end = at + (size & 0x7F)
            size, at = int.from_bytes(der[at:end], "big"), end
        found.append((tag, der[at : at + size]))
        at += size
    return found


def _not_after(der: bytes) -> float:
    """Return the expiry time of a DER certificate."""
    signed = _elements(_elements(der)[0][1])[0][1]
    # The signed part's SEQUENCE values (tag 0x30) are the algorithm, the issuer, the validity...
    validity = [content for tag, content in _elements(signed) if tag == 0x30][2]
    stamp = _elements(validity)[1][1].decode()
    if len(stamp) == len("YYMMDDHHMMSSZ"):
        stamp = ("20" if stamp < "50" else "19") + stamp
    return float(calendar.timegm(time.strptime(stamp, "%Y%m%d%H%M%SZ")))
