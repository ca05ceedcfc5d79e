"""The jobs that carry out duties beside the loop. `table` says which job does which duty.

- The store: `archiving` (snapshots, pruning and the second store), `shipping` with its `ticker` and
  `shipper` (the log), `proving` (checkpoints and drills) and `former_members`.
- Comparing the members' data: `comparing` (hashes) and `watching` (the newest writes).
- etcd: `auth`, `compaction` and `inventory`.
- The disk: `pruning` moves set-aside data directories to the store, and `holding` keeps the part
  of etcd's log that is not shipped yet.
"""
