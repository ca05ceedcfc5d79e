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
    failed, unchecked = ([row for row in rows if row[2] == kind] for kind in (FAILED, UNCHECKED))
    ending = f", and {len(unchecked)} could not be made" if unchecked else ""
    print(f"{len(failed)} of {len(rows)} checks failed{ending}. Nothing was changed.")
    return int(bool(failed))


def _cause(printed: str, complaint: str) -> str:
    """Each error's last line: a Python traceback ends with its message."""
    diagnostics = json.loads(printed).get("diagnostics", ()) if printed.startswith("{") else ()
    errors = [one["message"] for one in diagnostics if one.get("severity") == "error"] or [
        complaint
    ]
    lines = (error.strip().rpartition("\n")[2].strip().removeprefix("error: ") for error in errors)
    return "; ".join(dict.fromkeys(filter(None, lines)))
