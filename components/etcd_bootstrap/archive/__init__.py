"""The snapshots and the shipped log in a store: adding to them, pruning them, restoring from them.

- Bytes: `objects` reads and writes an object in the encoding that its name gives, through
  `compression` and `encryption`. `age_program` supplies the program that encrypts.
- Writing: `taking` stores a snapshot. `packing` turns etcd's log into blocks, `chunks` stores them,
  and `merging` joins small chunks. `copying` keeps a second store current.
- Choosing: `listing` reads a store into a `catalog`, which turns a goal into one of `plans`, with
  the help of `ownership` and `chains`. `moments` finds a time of day in the log.
- Restoring: `restoring` goes from a goal to a database. `rebuilding` carries out one plan, through
  `feed`, `replaying` and `checking`.
- Upkeep: `auditing` reads objects back, `drilling` tries a restore, and `retention` says what is
  deleted.
"""
