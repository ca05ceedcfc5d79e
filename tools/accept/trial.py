"""The steps, and the report of how each went."""

from __future__ import annotations

import contextlib
import importlib.metadata
import io
import time
from collections.abc import Callable

from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.store_keys import BACKUPS
from etcd_bootstrap.rules.reporting.verdict import Verdict
from pulumi_etcd.cli import stack
from pulumi_etcd.cli.assessment import Assessment
from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.cli.main import main as command
from pulumi_etcd.cli.survey import Survey
from pulumi_etcd.store.self_hosted import BucketReader
from tools.accept import faults, sample
from tools.accept.project import Project
from tools.folder import Unavailable

_UP = ("up", "--yes", "--skip-preview", "--suppress-outputs")


class Trial:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._rows: list[tuple[str, float, str]] = []
        self._shown: dict[str, str] = {}
        self._values: list[bytes] = []
        self.passed, self.verdict = False, "Interrupted"

    def run(self) -> None:
        steps = {
            "check the account": self._examine,
            "bring the cluster up": self._form,
            "kill the leader's machine": self._kill,
            "restart every member": self._roll,
            "lose every disk, and be restored": self._lose_everything,
            "find the data in a new backup": self._verify,
        }
        self._project.enter()
        try:
            well = all(self._step(*step) for step in steps.items())
        finally:
            cleared = self._step("destroy", self._destroy)
        self.passed = well and cleared
        self.verdict = "Passed" if self.passed else "FAILED"
        if not cleared:
            folder = self._project.folder
            self.verdict += (
                f", and something is left. In {folder}, run: PULUMI_BACKEND_URL=file://. "
                "PULUMI_CONFIG_PASSPHRASE= pulumi destroy"
            )

    def _step(self, title: str, do: Callable[[], None]) -> bool:
        print(f"{title}...", end=" ", flush=True)
        start, outcome = time.monotonic(), "ok"
        try:
            do()
        except (Unavailable, CommandError, AgentError, OSError) as error:
            outcome = f"FAILED: {self._project.redacted(str(error))}"
        self._rows.append((title, time.monotonic() - start, outcome))
        print(outcome, flush=True)
        return outcome == "ok"

    def _command(self, *arguments: str) -> None:
        with (
            contextlib.redirect_stdout(io.StringIO()) as out,
            contextlib.redirect_stderr(io.StringIO()) as err,
        ):
            code = command([*arguments, "--stack", self._project.name])
        self._shown[arguments[0]] = out.getvalue()
        if code:
            raise CommandError(
                f"`pulumi-etcd {arguments[0]}` says:\n{out.getvalue()}{err.getvalue()}"
            )

    def _examine(self) -> None:
        seed = self._project.folder / "seed.db"
        self._values = sample.snapshot(seed, self._project.args.get("version"))
        self._project.configure(seed=str(seed))
        self._command("doctor")

    def _form(self) -> None:
        self._project.pulumi(*_UP)
        self._target = stack.only(stack.find(self._project.name, secrets=True))

    def _end(self, ids: set[str], with_disks: bool) -> Survey:
        """Gives the cluster once it is whole without those machines."""
        platform = self._project.platform
        faults.END[platform](self._target, ids, with_disks)
        if platform == "vsphere" or (
            with_disks and self._project.args.get("topology") != "elastic"
        ):
            self._project.pulumi(*_UP, "--refresh")

        def healed() -> bool:
            found = Assessment(self._target, ask=False)
            machines = {member.machine_id for member in found.serving}
            return found.verdict is Verdict.WHOLE and not ids & machines

        faults.until(healed, "the return to three members")
        return Survey(self._target, ask=False)

    def _kill(self) -> None:
        serving = Survey(self._target, ask=False).serving
        survey = self._end({max(serving, key=lambda m: m.leader).machine_id}, with_disks=False)
        if any(member.restored for member in survey.serving):
            raise Unavailable("the cluster was restored, though two members had its data")

    def _roll(self) -> None:
        self._project.configure(etcd_settings={"snapshot-count": 5000})
        self._project.pulumi(*_UP)

    def _lose_everything(self) -> None:
        self._command("backup")
        serving = Survey(self._target, ask=False).serving
        survey = self._end({member.machine_id for member in serving}, with_disks=True)
        if not all(m.restored and m.restored.source.startswith(BACKUPS) for m in survey.serving):
            raise Unavailable("the cluster serves, but was not restored from a backup")

    def _verify(self) -> None:
        file = self._project.folder / "restored.db"
        self._command("backup")
        self._command("download", "--output", str(file))
        data = file.read_bytes()
        if missing := sum(value not in data for value in self._values):
            raise Unavailable(f"{missing} of {len(self._values)} values are missing")
        self._command("status", "--from-store")

    def _destroy(self) -> None:
        targets = []
        with contextlib.suppress(CommandError):  # There may be no cluster to ask.
            targets = stack.find(self._project.name, secrets=True)
            if self._project.platform != "vsphere":
                self._command("history")
        url = targets[0].store_url if targets and self._project.platform == "vsphere" else ""
        self._project.pulumi("destroy", "--yes", "--skip-preview")
        if url:
            # This store is the user's, and the folder in it is named after the throwaway stack.
            store = BucketReader().open({"url": url, "key": self._project.args["store"]})
            for entry in store.entries(""):
                store.delete(entry.key)
        self._project.leave()

    def report(self) -> str:
        versions = (
            f"{name} {importlib.metadata.version(name)}" for name in ("pulumi-etcd", "pulumi")
        )
        rows = (
            f"| {title} | {took:.0f} s | {' '.join(how.split())} |"
            for title, took, how in self._rows
        )
        shown = {"Settings": "\n".join(self._project.shown()), **self._shown}
        wanted = [name for name in ("Settings", "doctor", "status", "history") if name in shown]
        blocks = (f"## {name}\n\n```text\n{shown[name].strip()}\n```\n" for name in wanted)
        head = f"# {self.verdict}\n\nOn {self._project.platform}, with {' and '.join(versions)}.\n"
        table = "\n".join(["| step | took | result |", "|---|---|---|", *rows, ""])
        return self._project.redacted("\n".join([head, table, *blocks]))
