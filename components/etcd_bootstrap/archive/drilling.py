"""A restore drill: a plan is carried out in a scratch folder, and the result is thrown away."""

from __future__ import annotations

from pathlib import Path

from etcd_bootstrap.archive import rebuilding
from etcd_bootstrap.archive.objects import Archive
from etcd_bootstrap.archive.plans import Plan
from etcd_bootstrap.archive.rebuilding import BadData, Done, LocalFault, Outcome, Tools
from etcd_bootstrap.errors import AgentError, Damaged
from etcd_bootstrap.etcd.files import snapshot
from etcd_bootstrap.formats.flaw import Flaw


def drill(plan: Plan, archive: Archive, tools: Tools, scratch: Path) -> Outcome:
    """Carry out the plan with the checks of any restore, and then read every page of the result."""
    try:
        outcome = rebuilding.run(plan, archive, tools, scratch)
        if isinstance(outcome, Done):
            snapshot.revision(tools(plan.origin.version), scratch)
        return outcome
    except Damaged as error:
        return BadData(Flaw(plan.origin.key, f"{plan.origin} is damaged: {error}"))
    except (AgentError, OSError) as error:
        return LocalFault(str(error))
    finally:
        rebuilding.discard(scratch)
