"""Which background jobs are due. `due.duties(view)` lists them all.

Each rule returns its duty (see `rules.model.jobs`) if that should run now, and otherwise None.

- Backups: `snapshots` (take and prune), `shipping` (the log and the second store), `inspecting`
  (list and audit the store) and `proving` (checkpoints and drills).
- The data: `comparing` (hashes across members) and `compacting`.
- The rest: `reconciling` (DNS, auth and the inventory), `stuck_members`, `set_aside` and
  `bookkeeping`.
"""
