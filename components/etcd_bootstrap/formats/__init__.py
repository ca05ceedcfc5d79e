"""Every document that is stored or sent. A stored field keeps its name and its meaning.

- From Pulumi and operators to the agents: `settings` and `orders`.
- Among the agents: `record` (the cluster's shared state), `report`, `machine` and `agreement`.
- On a member's own disk: `disk_state`.
- From the agents to people and Pulumi: `status` and `history`.
- About backups: `backup`, `chunk`, `checkpoint`, `encoding`, `point`, `flaw` and `proof`.

`documents` turns the dataclasses into JSON, and `store_keys` says where each is stored. `levels`
and `migrations` let different releases work together. `words` formats numbers and times.
"""
