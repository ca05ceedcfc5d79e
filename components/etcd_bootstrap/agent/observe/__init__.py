"""Making the view from which the rules decide.

`observer` puts it together from `record_store` (the record), `discovery` (the platform's machines),
`sampling` (etcd's position and hashes, under `hash_lock`), `counters` (rolled-back disks),
`disagreements`, `bundle` (which agent runs) and `timekeeper`.
`probe` keeps a slow answer from holding up the loop.
"""
