"""python -m pulumi_etcd.review {preview,renew} --stack STACK, in the project's folder."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from etcd_bootstrap.host.command_line import StrictParser
from pulumi_etcd.certificates.renewal import HOLD
from pulumi_etcd.resources.following import HOLD_VERSION
from pulumi_etcd.review import comment
from pulumi_etcd.review.verdict import read_steps


def main(argv: Sequence[str]) -> int:
    parser = StrictParser(prog="python -m pulumi_etcd.review")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, text in (
        ("preview", "print, as Markdown, what `pulumi up` would mean; fail on a loss of data"),
        ("renew", "renew the certificates that are due; stop if anything else would change"),
    ):
        command = commands.add_parser(name, help=text, description=text)
        command.add_argument("-s", "--stack", required=True)
        if name == "preview":
            command.add_argument("--policy-pack", metavar="FOLDER", help="also enforce this pack")
    args = parser.parse_args(argv)
    if shutil.which("pulumi") is None:
        parser.error("pulumi is not on PATH")
    options = ["--non-interactive", "--color=never", f"--stack={args.stack}"]
    if args.command == "renew":
        return renew(args.stack, options)
    options += [f"--policy-pack={args.policy_pack}"] if args.policy_pack else []
    return preview(args.stack, options)


def preview(stack: str, options: list[str]) -> int:
    review, _ = _review(stack, options, {})
    print(review.markdown, end="")
    return 0 if review.passed else 1


def renew(stack: str, options: list[str]) -> int:
    # Nobody watches a scheduled renewal, so it must not upgrade etcd.
    same_version = {HOLD_VERSION: "1"}
    # First preview with the renewal held back. A renewal makes the settings unknown at preview,
    # which would hide any other change to them.
    review, document = _review(stack, options, {HOLD: "1", **same_version})
    if not review.passed or any(step.changes for step in read_steps(document)):
        print(review.markdown, end="")
        print("Not renewing: more than certificates would change. Run `pulumi up` yourself.")
        return 1
    up = ["pulumi", "up", "--yes", "--skip-preview", *options]
    return subprocess.run(up, env={**os.environ, **same_version}).returncode


def _review(
    stack: str, options: list[str], environment: dict[str, str]
) -> tuple[comment.Review, dict[str, Any]]:
    """Run `pulumi preview`. Return its review, and its JSON output or else an empty mapping."""
    run = subprocess.run(
        ["pulumi", "preview", "--json", "--show-sames", *options],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )
    sys.stderr.write(run.stderr)
    try:
        document = json.loads(run.stdout)
    except ValueError:
        missing = "no stack named" in run.stderr
        return (comment.failure(stack, comment.NO_STATE) if missing else comment.failure(stack)), {}
    for note in document.get("diagnostics") or ():
        print(note.get("message", "").rstrip(), file=sys.stderr)
    return comment.review(stack, document, run.returncode == 0), document


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
