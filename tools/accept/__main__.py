"""`python -m tools.accept STACK`, in the checkout."""

from __future__ import annotations

import sys
from pathlib import Path

from etcd_bootstrap.errors import AgentError
from pulumi_etcd.cli.errors import CommandError
from tools.accept.project import Project
from tools.accept.trial import Trial
from tools.folder import Unavailable

_PLAN = """\
This makes a cluster of 3 machines and 3 data disks on {platform}, as the stack {stack} would, with
its store, keys and permissions. You pay for them. It then kills a machine, restarts every member,
deletes every disk, waits for the restore, and destroys all that it made. The stack {stack} is not
touched. These settings are used:
{settings}
Type yes to go ahead: """


def main(stack: str) -> int:
    if not stack:
        raise Unavailable("name the stack whose settings to try: make accept STACK=aws")
    project = Project(Path.cwd(), stack)
    settings = "\n".join(f"  {line}" for line in project.shown())
    print(
        _PLAN.format(platform=project.platform, stack=stack, settings=settings), end="", flush=True
    )
    if sys.stdin.readline().strip() != "yes":
        raise Unavailable("nothing was made")
    report = Path.cwd() / f"{project.name}.md"
    trial = Trial(project)
    try:
        trial.run()
    finally:
        report.write_text(trial.report())
        print(f"\n{trial.verdict}. The report is in {report.name}.")
    return int(not trial.passed)


try:
    sys.exit(main("".join(sys.argv[1:])))
except (Unavailable, CommandError, AgentError) as error:
    sys.exit(f"error: {error}")
