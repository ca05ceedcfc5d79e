"""The commands and flags of `pulumi-etcd`."""

from __future__ import annotations

import argparse
import importlib.metadata
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from etcd_bootstrap.host.command_line import StrictParser
from pulumi_etcd.arguments import values
from pulumi_etcd.cli import env, points, selecting

T = TypeVar("T")
_DESCRIPTION = """Look at and steer the etcd clusters in the current folder's Pulumi stack.

It needs the stack's state and the cluster's store. Only `undo` and `restore --prefix` need a route
to the members. `status` asks them too, if it can reach them.
"""
_BACKUP_HELP = "a backup's ID, its name or a part of that, or `latest`"
_STATUS_MODES = {
    "--check": "exit with 0 if whole, 1 if degraded, and 2 if it has no quorum or that is unknown",
    "--wait": "return once every cluster is whole, and exit as --check does",
    "--watch": "show it afresh every two seconds",
}


def parser() -> argparse.ArgumentParser:
    # Suppressed defaults let these options come before the command or after it.
    common = StrictParser(add_help=False, argument_default=argparse.SUPPRESS)
    common.add_argument("-s", "--stack", help="default: the selected stack")
    common.add_argument("-c", "--cluster", help="which one, if the stack has several")
    common.add_argument("--store", metavar="URL", help="a cluster's store_url, in place of a stack")
    common.add_argument(
        "--key-file", type=Path, metavar="F", help="age identities, in place of the stack's own"
    )
    root = StrictParser("pulumi-etcd", description=_DESCRIPTION, parents=[common])
    root.add_argument("--version", action="version", version=importlib.metadata.version(root.prog))
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, waits: bool = False) -> argparse.ArgumentParser:
        added: argparse.ArgumentParser = commands.add_parser(
            name, help=summary, description=summary, parents=[common]
        )
        if waits:
            added.add_argument(
                "--timeout",
                type=_argument_type(values.duration),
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

    status = command("status", "show the members, and what each agent is doing")
    backups = command("backups", "list the backups, oldest first")
    history = command("history", "show what has happened to the cluster, oldest first")
    for each in (status, backups, history):
        each.add_argument("--json", action="store_true", help="print JSON")
    modes = status.add_mutually_exclusive_group()
    for flag, meaning in _STATUS_MODES.items():
        modes.add_argument(flag, action="store_true", help=meaning)
    status.add_argument(
        "--timeout",
        type=_argument_type(values.duration),
        default=1800.0,
        help="how long --wait waits (default: 30m)",
    )
    status.add_argument("--from-store", action="store_true", help="do not ask the members")
    logs = command("logs", "show the recent log of a member's agent and etcd, from the store")
    logs.add_argument("member", help="its name; it may be gone")
    command("doctor", "check the stack's config against the account, and change nothing")
    deleted = backups.add_mutually_exclusive_group()
    deleted.add_argument(
        "--deleted",
        action="store_true",
        help="list the backups that were deleted or overwritten, and that the bucket still keeps",
    )
    deleted.add_argument(
        "--recover", metavar="NAME", help="bring back a backup that --deleted lists, or `all`"
    )

    env_command = command("env", "write a client's certificates, and print its settings")
    identity = env_command.add_mutually_exclusive_group()
    identity.add_argument("client", nargs="?", help="default: the only one")
    identity.add_argument(
        "--admin",
        action="store_true",
        help="use the administrator's certificate, which has all rights",
    )
    env_command.add_argument("--format", choices=env.FORMATS, help="default: all, fit for `eval`")
    env_command.add_argument(
        "--dir", type=Path, help="default: .state/clients/STACK/CLUSTER/CLIENT"
    )
    env_command.add_argument(
        "--job", type=_job, default="job", help="PyTorch's run ID (default: job)"
    )

    command("backup", "take a backup now", waits=True)
    download = command("download", "save a backup, or a past moment, as an etcd snapshot file")
    download_source = download.add_mutually_exclusive_group()
    download_source.add_argument("backup", nargs="?", help=f"{_BACKUP_HELP}, which is the default")
    download.add_argument("-o", "--output", type=Path, help="default: its name, in this folder")
    command("verify", "restore in a scratch folder, and compare with the cluster's own hash")

    restore = command("restore", "stop the cluster, and restart it from other data", waits=True)
    restore_source = restore.add_mutually_exclusive_group()
    restore_source.add_argument(
        "backup", nargs="?", help=f"{_BACKUP_HELP}; default: the newest good data"
    )
    restore_source.add_argument(
        "--file", type=Path, metavar="F", help="a snapshot file: plain, .gz, .zip or .age"
    )
    restore_source.add_argument("--empty", action="store_true", help="start again with no data")
    restore_source.add_argument(
        "--cancel", action="store_true", help="withdraw a restore that has not begun"
    )
    for group in (download_source, restore_source):
        group.add_argument(
            "--at",
            dest="goal",
            type=_argument_type(points.at),
            metavar="TIME",
            help="the data as it was at that time: in RFC 3339, or relative, such as `10m ago`",
        )
        group.add_argument(
            "--revision",
            dest="goal",
            type=_argument_type(points.revision),
            metavar="N",
            help="the data as it was at that revision",
        )
    restore.add_argument(
        "--prefix",
        action="append",
        type=os.fsencode,
        help="put only these keys back, and stop nothing; may be repeated",
    )
    restore.add_argument("--dry-run", action="store_true", help="list what --prefix would do")
    restore.add_argument(
        "--client", help="the client that --prefix writes as; default: the only one"
    )
    restore.add_argument(
        "--force",
        action="store_true",
        help="go ahead without the members that do not answer; be sure that they never run again. "
        "With --empty, also where an earlier release's agent would lower the revision",
    )
    restore.add_argument("-y", "--yes", action="store_true", help="do not ask first")

    changes = command("changes", "list the puts and deletes, and who made them, oldest first")
    _add_selectors(changes, needs_since=False)
    changes.add_argument("--values", action="store_true", help="print old and new values too")
    undo = command("undo", "take back the selected changes in the running cluster, and no others")
    _add_selectors(undo, needs_since=True)
    undo.add_argument("--dry-run", action="store_true", help="only list what it would do")
    undo.add_argument("--client", help="the client that it writes as; default: the only one")
    undo.add_argument("-y", "--yes", action="store_true", help="do not ask first")
    top = command("top", "show what fills the database, and who writes most")
    top.add_argument("--prefix", metavar="P", default="", help="only the keys that start with this")
    top.add_argument(
        "--depth",
        type=_argument_type(values.integer(0, 100)),
        default=2,
        metavar="N",
        help="group the keys by so many parts between slashes, after any --prefix (default: 2)",
    )
    for each in (changes, top):
        each.add_argument("--json", action="store_true", help="print one JSON object a line")

    command("pause", "stop all healing, snapshots and pruning; etcd keeps running", waits=True)
    command("resume", "end a pause, and let a halted roll try again", waits=True)
    replace = command("replace", "retire one member, and have a new one join", waits=True)
    replace.add_argument("member", help="its name")
    return root


def _add_selectors(command: argparse.ArgumentParser, needs_since: bool) -> None:
    end = _argument_type(selecting.end_of_window)
    forms = "a revision, a time in RFC 3339, or one such as `10m ago`"
    since = f"from then on: {forms}{'' if needs_since else '; default: an hour ago'}"
    command.add_argument("--since", type=end, required=needs_since, metavar="WHEN", help=since)
    command.add_argument("--until", type=end, metavar="WHEN", help="up to then; default: now")
    for flag, which in ("--prefix", "the keys that start with this"), ("--key", "this key"):
        command.add_argument(flag, action="append", help=f"only {which}; may be repeated")
    command.add_argument("--by", metavar="CLIENT", help="only what this client did")


def _argument_type(parse: Callable[[str], T]) -> Callable[[str], T]:
    """Wrap a parser so that argparse prints the message of its `ValueError`."""

    def checked(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return checked


def _job(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", text, re.ASCII):
        raise argparse.ArgumentTypeError("must be letters, digits, dots, dashes and underscores")
    return text
