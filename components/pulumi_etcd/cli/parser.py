"""The commands and flags of `pulumi-etcd`."""

from __future__ import annotations

import argparse
import importlib.metadata
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from etcd_bootstrap.host.command_line import StrictParser
from pulumi_etcd.arguments import values
from pulumi_etcd.cli import env, points

T = TypeVar("T")
_DESCRIPTION = """Look at and steer the etcd clusters in the current folder's Pulumi stack.

It needs the stack's state and the cluster's store. Only `restore --prefix` needs a route to the
members, and `status` uses one if there is.
"""
_BACKUP = "any part of a backup's name that no other has, or `latest`"
_STATUS_MODES = {
    "--check": "exit with 0 if whole, 1 if degraded, and 2 with no quorum or no news",
    "--wait": "return once every cluster is whole, and exit as --check does",
    "--watch": "show it afresh every two seconds",
}


def parser() -> argparse.ArgumentParser:
    # Suppressed defaults let these come before the command or after it.
    where = StrictParser(add_help=False, argument_default=argparse.SUPPRESS)
    where.add_argument("-s", "--stack", help="default: the selected stack")
    where.add_argument("-c", "--cluster", help="which one, if the stack has several")
    where.add_argument("--store", metavar="URL", help="a cluster's store_url, in place of a stack")
    root = StrictParser("pulumi-etcd", description=_DESCRIPTION, parents=[where])
    root.add_argument("--version", action="version", version=importlib.metadata.version(root.prog))
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, waits: bool = False) -> argparse.ArgumentParser:
        added: argparse.ArgumentParser = commands.add_parser(
            name, help=summary, description=summary, parents=[where]
        )
        if waits:
            added.add_argument(
                "--timeout",
                type=_parsed(values.duration),
                default=1800.0,
                help="how long to wait (default: 30m)",
            )
            added.add_argument(
                "--no-wait",
                dest="timeout",
                action="store_const",
                const=None,
                help="return once the order is given",
            )
        return added

    showing = command("status", "show the members, and what each agent is doing")
    listing = command("backups", "list the backups, oldest first")
    timeline = command("history", "show what has happened to the cluster, oldest first")
    for each in (showing, listing, timeline):
        each.add_argument("--json", action="store_true", help="print JSON")
    modes = showing.add_mutually_exclusive_group()
    for flag, meaning in _STATUS_MODES.items():
        modes.add_argument(flag, action="store_true", help=meaning)
    showing.add_argument(
        "--timeout", type=_parsed(values.duration), default=1800.0, help="of --wait (default: 30m)"
    )
    showing.add_argument("--from-store", action="store_true", help="do not ask the members")
    logs = command("logs", "show the recent log of a member's agent and etcd, from the store")
    logs.add_argument("member", help="its name; it may be gone")
    command("doctor", "check the stack's config against the account, and change nothing")
    kept = listing.add_mutually_exclusive_group()
    kept.add_argument(
        "--deleted",
        action="store_true",
        help="list those that were deleted or overwritten, and that the bucket still keeps",
    )
    kept.add_argument("--recover", metavar="NAME", help="put one of those back, or `all`")

    settings = command("env", "write a client's certificates, and print its settings")
    whose = settings.add_mutually_exclusive_group()
    whose.add_argument("client", nargs="?", help="default: the only one")
    whose.add_argument("--admin", action="store_true", help="the administrator's, with all rights")
    settings.add_argument("--format", choices=env.FORMATS, help="default: all, fit for `eval`")
    settings.add_argument("--dir", type=Path, help="default: .state/clients/STACK/CLUSTER/CLIENT")
    settings.add_argument("--job", type=_job, default="job", help="PyTorch's run ID (default: job)")

    command("backup", "take a backup now", waits=True)
    download = command("download", "save a backup, or a past moment, as an etcd snapshot file")
    wanted = download.add_mutually_exclusive_group()
    wanted.add_argument("backup", nargs="?", help=f"{_BACKUP}, which is the default")
    download.add_argument("-o", "--output", type=Path, help="default: its name, in this folder")
    command("verify", "restore in a scratch folder, and compare with the cluster's own hash")

    restoring = command("restore", "stop the cluster, and restart it from other data", waits=True)
    source = restoring.add_mutually_exclusive_group()
    source.add_argument("backup", nargs="?", help=f"{_BACKUP}; default: the newest good data")
    source.add_argument("--file", type=Path, metavar="F", help="a snapshot file, plain or packed")
    source.add_argument("--empty", action="store_true", help="start again with no data")
    source.add_argument("--cancel", action="store_true", help="withdraw one that has not begun")
    for group in (wanted, source):
        group.add_argument(
            "--at",
            dest="goal",
            type=_parsed(points.at),
            metavar="TIME",
            help="the data as it was then: RFC 3339, or such as `10m ago`",
        )
        group.add_argument(
            "--revision",
            dest="goal",
            type=_parsed(points.revision),
            metavar="N",
            help="the data as it was at that revision",
        )
    restoring.add_argument(
        "--prefix",
        action="append",
        type=_parsed(_text),
        help="put only these keys back, and stop nothing; may be repeated",
    )
    restoring.add_argument("--dry-run", action="store_true", help="list what --prefix would do")
    restoring.add_argument("--client", help="as whom --prefix writes; default: the only one")
    restoring.add_argument(
        "--force", action="store_true", help="vouch that silent members will never run again"
    )
    restoring.add_argument("-y", "--yes", action="store_true", help="do not ask first")

    command("pause", "stop all healing, snapshots and pruning; etcd keeps running", waits=True)
    command("resume", "end a pause, and let a halted roll try again", waits=True)
    replacing = command("replace", "retire one member, and have a new one join", waits=True)
    replacing.add_argument("member", help="its name")
    return root


def _parsed(parse: Callable[[str], T]) -> Callable[[str], T]:
    def checked(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return checked


def _text(text: str) -> str:
    return text.encode().decode()


def _job(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", text, re.ASCII):
        raise argparse.ArgumentTypeError("must be letters, digits, dots, dashes and underscores")
    return text
