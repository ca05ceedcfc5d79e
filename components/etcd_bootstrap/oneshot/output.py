"""The file of variables. A shell sources it, and its values are not quoted."""

from __future__ import annotations

import errno
import os
import re
from pathlib import Path

from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.machine import url
from etcd_bootstrap.host import files
from etcd_bootstrap.oneshot.flags import TLS_FILES, Flags
from etcd_bootstrap.oneshot.rules import Start
from etcd_bootstrap.oneshot.survey import Survey
from etcd_bootstrap.platforms.srv import MEMBER_NAME

_PLAIN = re.compile(r"[A-Za-z0-9_@%+=:,./\[\]-]+")


def check(flags: Flags) -> None:
    """Raise now for whatever could stop the file from being written, before anything changes."""
    for name in TLS_FILES if flags["enable-tls"] else ():
        if not _PLAIN.fullmatch(flags[name]):
            raise AgentError(f"--{name} is {flags[name]!r}, which a shell would misread: rename it")
    path = Path(flags["output-file"])
    folder = Path(os.path.realpath(path)).parent
    writable = os.access(path, os.W_OK) or (folder.is_dir() and os.access(folder, os.W_OK))
    if not flags["dry-run"] and (os.path.isdir(path) or not writable):
        raise AgentError(f"cannot write --output-file {path}: name a file in a writable folder")


def check_name(name: str) -> None:
    if not MEMBER_NAME.fullmatch(name):
        raise AgentError(
            f"{name!r} cannot be a member's name: "
            "use only letters, digits, dots, dashes and underscores"
        )


def render(flags: Flags, survey: Survey, start: Start) -> str:
    me, scheme = survey.listing.me, survey.scheme
    spellings = (member.spelling(survey.own_url) for member in start.members)
    own_url = next(filter(None, spellings), survey.own_url)
    variables = {
        "INITIAL_CLUSTER_STATE": "new" if start.new else "existing",
        "INITIAL_CLUSTER": ",".join(_initial_cluster(survey, start)),
        "NAME": me.name,
        "INITIAL_ADVERTISE_PEER_URLS": own_url,
        "ADVERTISE_CLIENT_URLS": url(me.host, me.ports.client, scheme),
        "LISTEN_PEER_URLS": url(me.address, me.ports.peer, scheme),
        "LISTEN_CLIENT_URLS": ",".join(
            url(host, me.ports.client, scheme) for host in dict.fromkeys((me.address, "127.0.0.1"))
        ),
    }
    if flags["enable-tls"]:
        for prefix, flag in (("", "tls"), ("PEER_", "tls-peer")):
            variables[f"{prefix}CLIENT_CERT_AUTH"] = "true"
            variables[f"{prefix}TRUSTED_CA_FILE"] = flags[f"{flag}-ca"]
            variables[f"{prefix}CERT_FILE"] = flags[f"{flag}-cert"]
            variables[f"{prefix}KEY_FILE"] = flags[f"{flag}-key"]
    for name, value in variables.items():
        if not _PLAIN.fullmatch(value):
            raise AgentError(f"ETCD_{name} would be {value!r}, which a shell would misread")
    return "".join(f"ETCD_{name}={value}\n" for name, value in variables.items())


def write(path: str, text: str) -> None:
    try:
        if not _replace(Path(path), text):
            Path(path).write_text(text)
    except OSError as error:
        raise AgentError(f"cannot write {path}: {error.strerror}") from None


def _replace(path: Path, text: str) -> bool:
    """Replace the file atomically, and return True.

    Returns False if it can only be written in place, like a device or a file that is a mount point.
    """
    if path.exists() and not path.is_file():
        return False
    try:
        files.write(path.resolve(), text.encode(), 0o644)
    except OSError as error:
        if error.errno in (errno.EBUSY, errno.EACCES, errno.EROFS) and path.exists():
            return False
        raise
    return True


def _initial_cluster(survey: Survey, start: Start) -> list[str]:
    """Return the `name=URL` entries of the initial cluster.

    etcd matches the other members by URL, so a name that is missing, unsafe or taken can be made
    up.
    """
    me = survey.listing.me
    if not start.members:
        listed = (m for m in survey.listing.machines if MEMBER_NAME.fullmatch(m.name))
        return [f"{m.name}={survey.peer_url(m)}" for m in listed if m.host]
    entries, taken = [], {me.name}
    for number, member in enumerate(start.members):
        if own_url := member.spelling(survey.own_url):
            entries.append(f"{me.name}={own_url}")
            continue
        names = (member.name, *(machine.name for machine in survey.machines_of(member)))
        usable = (name for name in names if MEMBER_NAME.fullmatch(name) and name not in taken)
        taken.add(name := next(usable, f"unnamed-{number}"))
        entries += [f"{name}={peer_url}" for peer_url in member.peer_urls]
    return entries
