"""Keeping a cluster that has a quorum whole, current and under its quota.

- Members and machines: `membership` and `machines`.
- New settings: `turns` (one member goes down at a time) and `new_agent`.
- Wrong data: `agreement`, `divergence` and `corruption` (etcd's CORRUPT alarm).
- `access` decides which certificates are refused.
- `space` deals with the quota, and `leadership` with a slow leader.
"""
