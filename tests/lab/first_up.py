"""What the labs' tests of a first `up` share: `doctor`, a hopeless `up`, and `make accept`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import yaml

from tests.lab import mirror
from tools.folder import ROOT

FROM_THE_LAB = {"version": mirror.VERSION, "mirror": mirror.URL}


def doctor(stack, args):
    """What each check that failed says, by its name."""
    stack.declare(args)
    ran = stack.execute(str(Path(sys.executable).with_name("pulumi-etcd")), "doctor", check=False)
    print(ran.stdout, ran.stderr)
    failed = dict(re.findall(r"^\S*  +(.+?)  +FAILED  +(.*)", ran.stdout, re.M))
    assert ran.code == bool(failed) and "checks failed" in ran.stdout
    return failed


def refusal(stack, args):
    """A gate that ran out of time would say so, and take longer than the test may."""
    stack.declare({**args, "timeout": "10m"})
    ran = stack.run("up", "--yes", "--skip-preview", check=False, timeout=900)
    assert ran.code and "has not caught up" not in ran.text, ran.text
    return ran.text


def small_config(platform):
    """The one that the platform's page gives for trying it out."""
    section = (ROOT / "docs" / f"{platform}.md").read_text().partition("## What it costs")[2]
    return yaml.safe_load(re.search("```yaml\n(.*?)```", section, re.S)[1])["config"]


def accept(stack, platform, args, secrets=()):
    """Run `make accept` in a checkout whose stack has those arguments. Gives the report."""
    checkout = stack.folder.with_name("checkout")
    (checkout / "stacks").mkdir(parents=True)
    for name in ("Makefile", "Pulumi.yaml", "__main__.py", "tools", ".venv", ".tools"):
        (checkout / name).symlink_to(ROOT / name)
    providers = yaml.safe_load((stack.folder / "Pulumi.test.yaml").read_text()).get("config", {})
    args = {**FROM_THE_LAB, "checksums": mirror.checksums(mirror.VERSION), **args}
    config = {**small_config(platform), **{f"pulumi-etcd:{k}": v for k, v in args.items()}}
    config |= {key: value for key, value in providers.items() if isinstance(value, str)}
    (checkout / "stacks" / f"Pulumi.{platform}.yaml").write_text(json.dumps({"config": config}))
    options = {"cwd": checkout, "env": stack.env, "text": True, "capture_output": True}
    subprocess.run([stack.cli, "stack", "init", platform], check=True, **options)
    command = ["make", "--old-file=dev", "accept", f"STACK={platform}"]

    declined = subprocess.run(command, input="no\n", **options)
    assert declined.returncode and "3 machines" in declined.stdout, declined
    assert not (checkout / ".state").exists()

    ran = subprocess.run(command, input="yes\n", timeout=2400, **options)
    print(ran.stdout, ran.stderr)
    assert ran.returncode == 0 and list((checkout / ".state").iterdir()) == []
    (report,) = (path.read_text() for path in checkout.glob("accept-*.md"))
    print(report)
    assert report.startswith("# Passed") and report.count("| ok |") == 7
    for secret in ("PRIVATE KEY", *secrets):
        assert secret not in report + ran.stdout
    return report
