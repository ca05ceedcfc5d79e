"""Carrying out the planner's actions.

`actor` has the code for each kind of action. The longer ones have their own modules: `staging`
fills the next generation's data directory, `salvage` recovers writes from a stopped member's log,
and `upgrade` changes to a new agent.
"""
