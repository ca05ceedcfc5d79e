"""Keeps etcd from the metadata service, which hands out the machine's credentials.

This uses a routing rule for etcd's user. systemd's IPAddressDeny cannot tell ports apart, and on
GCP the service's address is also the name server's. A rule also works on a machine whose systemd
units were written without such a setting.
"""

from __future__ import annotations

import functools
import pwd
import socket
import sys
from urllib.parse import urlsplit

from etcd_bootstrap.errors import ProgramError
from etcd_bootstrap.etcd.process import USER
from etcd_bootstrap.host import programs

_TCP = 6
"""TCP's protocol number. Minimal images have no /etc/protocols in which to look up the name."""
_PORTS_ABOVE_DNS = "54-65534"


def keep_etcd_from(url: str) -> None:
    """Block etcd's user from the host of this URL. Repeating this changes nothing.

    If the rule cannot be added, a warning is printed and the member serves all the same.
    """
    try:
        uid = pwd.getpwnam(USER).pw_uid
    except KeyError:
        return
    try:
        address = socket.gethostbyname(urlsplit(url).hostname or "")
        if address.startswith("127."):
            return  # The kernel routes these before it reads any rule.
        match = f"to {address} uidrange {uid}-{uid} ipproto {_TCP} dport {_PORTS_ABOVE_DNS}"
        # The rule is labelled as the kernel's, since systemd-networkd removes any other that is not
        # its own.
        programs.system(*f"ip rule add priority 1 {match} prohibit protocol kernel".split())
    except (ProgramError, OSError) as error:
        if "File exists" not in str(error):
            _warn_once(f"etcd can reach the metadata service: {error}")


@functools.cache
def _warn_once(problem: str) -> None:
    print(f"etcd-bootstrap: {problem}", file=sys.stderr)
