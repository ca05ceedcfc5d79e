"""The vocabulary that all the rules share.

A `view` is what the rules see. They answer with `actions`, which the agent's loop carries out one
at a time, and with the duties in `jobs`, which run in the background. `quorum`, `roster` and
`timekeeping` draw the conclusions that several rules need, and `prose` has the clauses that they
share.
"""
