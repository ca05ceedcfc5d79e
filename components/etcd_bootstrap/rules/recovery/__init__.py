"""How a generation begins: the first, and each one after a lost quorum.

`founding` begins the first. `lost_quorum` ends a generation and leads the restore, with these
parts:

- `survivor_logs`: how much of its log each stopped member offers.
- `sources`: which data the restore starts from.
- `loss` and `reports`: what that loses, and how it is reported.
- `gathering`: which machines take part.
- `undo_copies`: the copies that let a restore be undone.

Both end in `start_plans`. `lost_record` and `rolled_back` deal with a lost record and a rolled-back
disk.
"""
