"""Several parts as one document for cloud-init."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Mapping, Sequence

import yaml

_KINDS = ("#cloud-config", "#!", "#cloud-boothook", "#include", "## template: jinja")
_MULTIPART = ("Content-Type: multipart/", "MIME-Version:")
_SSH_KEY = re.compile(r"(\S.* )?(ssh|ecdsa|sk)-\S+ AAAA[A-Za-z0-9+/=]+( .*)?")


def check(parts: Sequence[str], ssh_keys: Sequence[str]) -> None:
    """Raise `ValueError` for a part or an SSH key that cloud-init could not use.

    cloud-init itself would skip it, and say so only in a log on the machine.
    """
    for part in parts:
        if not part.startswith((*_KINDS, *_MULTIPART)):
            raise ValueError(
                f"cloud_init would be ignored: start it with one of {', '.join(_KINDS)}, "
                "or give a multipart MIME document, without gzip or base64."
            )
        if part.split(maxsplit=1)[0] == "#cloud-config":
            try:
                config = yaml.compose(part, yaml.SafeLoader)
            except yaml.YAMLError as error:
                raise ValueError(f"cloud_init is not valid YAML: {error}") from None
            if config is not None and not isinstance(config, yaml.MappingNode):
                raise ValueError("cloud_init must be a mapping of cloud-config keys.")
    for number, key in enumerate(ssh_keys):
        if not _SSH_KEY.fullmatch(key.strip()):
            raise ValueError(
                f"ssh_keys[{number}] is not a public key: give the one line of a .pub file, "
                "such as `ssh-ed25519 AAAA... name`."
            )


def document(parts: Sequence[str], ssh_keys: Sequence[str], ours: Mapping[str, str]) -> str:
    """Join the user's parts and keys, and then our own parts, which are given by name."""
    sections = [_section(f"part-{number:03}", part) for number, part in enumerate(parts)]
    if ssh_keys:
        config = json.dumps({"ssh_authorized_keys": [key.strip() for key in ssh_keys]})
        # By default a later list replaces an earlier one, which would drop the user's own keys.
        merge = "Merge-Type: list(append)+dict(no_replace,recurse_list)+str()\n"
        sections.append(merge + _section("ssh-keys", f"#cloud-config\n{config}\n"))
    sections += (_section(name, text) for name, text in ours.items())
    # The boundary is a digest of the parts, so it cannot occur in any of them.
    boundary = hashlib.sha256("".join(sections).encode()).hexdigest()[:32]
    body = "".join(f"--{boundary}\n{section}\n" for section in sections)
    head = f'Content-Type: multipart/mixed; boundary="{boundary}"\nMIME-Version: 1.0\n'
    return f"{head}\n{body}--{boundary}--\n"


def _section(name: str, text: str) -> str:
    if text.startswith(_MULTIPART):
        return text
    # cloud-init takes the kind of a text/plain part from its first line.
    head = "Content-Type: text/plain; charset=utf-8\n"
    head += f'Content-Disposition: attachment; filename="{name}"\n'
    if text.isascii():
        return f"{head}\n{text}"
    return (
        f"{head}Content-Transfer-Encoding: base64\n\n{base64.encodebytes(text.encode()).decode()}"
    )
