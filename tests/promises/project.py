"""A user's project, whose own virtualenv has the release until it is upgraded."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tools import release

PATIENCE = 900
_HARMLESS = ("same", "read", "refresh", "update", "create")


class Project:
    """Only `virtualenv:` in its Pulumi.yaml leads to the package: neither PATH nor PYTHONPATH."""

    def __init__(self, stack, released, *extras):
        self.released = released
        self.stack, self._extras, self._venv = stack, extras, stack.folder / "venv"
        release.install(released, self._venv, sys.executable, *extras)
        stack.use("venv")
        folders = stack.env["PATH"].split(os.pathsep)
        others = (folder for folder in folders if not Path(folder, "pulumi-etcd").exists())
        stack.env["PATH"] = os.pathsep.join(others)
        for name in ("PYTHONPATH", "VIRTUAL_ENV", "PYTHONDONTWRITEBYTECODE"):
            stack.env.pop(name, None)

    def upgrade(self):
        release.upgrade(self._venv, *self._extras)

    def pulumi(self, command):
        """Run `up`, `refresh` or `destroy`. Returns the step that each URN took."""
        log = self.stack.folder / f"{command}.events"
        self.stack.env["PULUMI_DEBUG_COMMANDS"] = "true"
        options = ("--yes", "--skip-preview", f"--event-log={log}")
        self.stack.run(command, *options, timeout=PATIENCE)
        events = map(json.loads, log.read_text().splitlines())
        return [e["resourcePreEvent"]["metadata"] for e in events if "resourcePreEvent" in e]

    def refresh(self):
        """Each resource must be found again, or the next `up` would make another."""
        before = self.ids()
        self.pulumi("refresh")
        assert self.ids() == before

    def up_in_place(self, disposable=()):
        """Only resources whose names end with one of `disposable` may be replaced or deleted."""
        steps = self.pulumi("up")
        assert "update" in {step["op"] for step in steps}
        harmful = {step["urn"]: step["op"] for step in steps if step["op"] not in _HARMLESS}
        assert {urn: op for urn, op in harmful.items() if not urn.endswith(disposable)} == {}

    def destroy(self):
        self.pulumi("destroy")
        assert self.stack.resources() == []

    def ids(self):
        return {one["urn"]: one.get("id") for one in self.stack.resources()}

    def command(self, *arguments):
        """What the virtualenv's `pulumi-etcd` prints, in the project's folder."""
        result = subprocess.run(
            [self._venv / "bin" / "pulumi-etcd", *arguments],
            cwd=self.stack.folder,
            env=self.stack.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def back_up(self):
        """Returns the backup's name."""
        self.command("backup")
        return json.loads(self.command("backups", "--json"))["backups"][-1]["name"]
