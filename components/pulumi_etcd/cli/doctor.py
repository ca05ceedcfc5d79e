"""`pulumi-etcd doctor`: a preview in which each cluster also checks its account."""

from __future__ import annotations

import json
import os
import tempfile
from pathlib import Path

from pulumi_etcd.cli import display, stack
from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.cluster.examination import FAILED, OK, UNCHECKED, VARIABLE


def examine(stack_name: str | None, cluster: str | None) -> int:
    with tempfile.TemporaryDirectory(prefix="pulumi-etcd-") as folder:
        file = Path(folder, "findings")
        file.touch()
        environment = {**os.environ, VARIABLE: str(file)}
        preview = stack.pulumi(stack_name, "preview", "--json", environment=environment)
        lines = map(json.loads, file.read_text().splitlines())
        findings = {(name, title): rest for name, title, *rest in lines}
    rows = [(*key, *rest) for key, rest in findings.items() if cluster in (None, key[0])]
    if preview.returncode:
        rows.append(("", "preview", FAILED, _cause(preview.stdout, preview.stderr)))
    elif rows:
        rows.append(("", "preview", OK, "Pulumi accepts the stack's config"))
    else:
        raise CommandError(f"the program declares no etcd cluster {cluster or ''}".rstrip())
    print(display.table([("CLUSTER", "CHECK", "RESULT", ""), *rows]))
    failed = [row for row in rows if row[2] == FAILED]
    unchecked = [row for row in rows if row[2] == UNCHECKED]
    ending = f", and {len(unchecked)} could not be made" if unchecked else ""
    print(f"{len(failed)} of {len(rows)} checks failed{ending}. Nothing was changed.")
    return int(bool(failed))


def _cause(stdout: str, stderr: str) -> str:
    """Return why the preview failed: each error's last line, where a traceback has its message."""
    diagnostics = json.loads(stdout).get("diagnostics", ()) if stdout.startswith("{") else ()
    messages = [entry["message"] for entry in diagnostics if entry.get("severity") == "error"]
    errors = messages or [stderr]
    lines = (error.strip().rpartition("\n")[2].strip().removeprefix("error: ") for error in errors)
    return "; ".join(dict.fromkeys(filter(None, lines)))
