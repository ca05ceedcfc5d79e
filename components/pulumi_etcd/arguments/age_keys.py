"""age identities, as users keep them: alone, or in the file that `age-keygen` writes."""

from __future__ import annotations

import bech32

from pulumi_etcd.arguments import values

_PREFIX = "AGE-SECRET-KEY-"
_GROUPS = 52
"""An identity's 32 bytes take so many of Bech32's groups of five bits."""
_MAKE_ONE = f'make one with `age-keygen`, and give the line that starts with "{_PREFIX}1"'


def identities(value: object) -> list[str]:
    """Return the identities in some text. No error quotes any of it."""
    if not isinstance(value, str):
        raise ValueError(f"must be text: {_MAKE_ONE}")
    lines = (line.strip() for line in values.text(value).removeprefix("\ufeff").splitlines())
    found = [_identity(line) for line in lines if line and not line.startswith("#")]
    if not found:
        raise ValueError(f"holds no key: {_MAKE_ONE}")
    return found


def _identity(line: str) -> str:
    if line.lower().startswith("age1"):
        raise ValueError(f"is a public key, which cannot decrypt a backup: {_MAKE_ONE}")
    if not line.upper().startswith(f"{_PREFIX}1"):
        raise ValueError(f"is not an X25519 identity of age: {_MAKE_ONE}")
    groups = bech32.bech32_decode(line.upper())[1]
    if len(groups or ()) != _GROUPS:
        raise ValueError("is cut short or mistyped, as its checksum is wrong: copy it again")
    return line.upper()
