"""The simulation finds faults that releases have had, with no hint of where to look.

Each case takes one mend out of the agent. Plain seeds, which draw their own faults, must then break
the promise. `test_simulation.py` does the same for CI, but names the faults, to keep it short.
"""

import pytest

from etcd_bootstrap.archive.catalog import Catalog
from etcd_bootstrap.rules import own_member
from etcd_bootstrap.rules.duties import inspecting
from etcd_bootstrap.rules.model import timekeeping
from etcd_bootstrap.rules.recovery import reports, sources, start_plans
from etcd_bootstrap.rules.upkeep import corruption, leadership, new_agent, space
from tests.support.simulation.promises import Broken
from tests.support.simulation.run import simulate
from tests.support.simulation.weakening import always, without_checkpoints

pytestmark = pytest.mark.long


def blind_to(words):
    """The agents overlook one kind of loss in the store, and notice the others."""
    return lambda shortfall: lambda *given: "" if words in (found := shortfall(*given)) else found


def never_blank(advance):
    def begin(view, record, founders, config, source, floor, *rest):
        return advance(view, record, founders, config, source, floor if source else 0, *rest)

    return begin


# Each fault, what mends it, how that is taken out, and how the broken promise begins.
FAULTS = {
    "an altered log is restored": (Catalog, "plan_from", without_checkpoints, "13: data"),
    "a survivor with wrong data is restored": (sources, "_check", always(None), "13: data"),
    "so is the store's copy of it": (
        Catalog,
        "_trusted",
        lambda _: property(lambda catalog: list(catalog.backups)),
        "13: data",
    ),
    "a loss is reported as none": (reports, "_gave_all", always(True), "13: a loss"),
    "an empty restore lowers the revision": (start_plans, "advance", never_blank, "5: a revision"),
    "a wrong clock deletes backups": (timekeeping, "agree", always(timekeeping.TimeOfDay()), "14"),
    "a gap in the log is not noticed": (inspecting, "shortfall", blind_to("the log"), "9"),
    "a frozen etcd is not restarted": (own_member, "_restart_frozen", always(None), "to "),
    "a slow member keeps leading": (
        leadership,
        "hand_over_if_slow",
        always(None),
        "to converge: a slow",
    ),
    "an alarm outlasts its cause": (corruption, "clear_alarm", always(None), "to converge: an"),
    "defragmenting fills the disk": (space, "lacks_room", always(False), "to leave room"),
    "a broken agent reaches every member": (new_agent, "_why_not_first", always(""), "to stop"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_plain_seeds_find_the_fault(fault, monkeypatch):
    owner, name, weakened, promise = FAULTS[fault]
    with monkeypatch.context() as patch, pytest.raises(Broken, match=f"^promise {promise}"):
        patch.setattr(owner, name, weakened(getattr(owner, name)))
        for seed in range(500):
            simulate(seed, ships=True)
    simulate(seed, ships=True)  # With the mend back, the same seed passes.
    print(f"{fault}: seed {seed}")
