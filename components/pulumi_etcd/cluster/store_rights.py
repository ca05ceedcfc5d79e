"""Who may write what in a cloud's store. Members read all of it."""

from etcd_bootstrap.formats import store_keys as keys
from pulumi_etcd.arguments.seed import SEED

MEMBERS_WRITE = (keys.RECORD, keys.FOUNDED, keys.STATUSES, keys.BACKUPS, "members/")
"""Keys, and folders with their final slash."""
COPIED = (keys.BACKUPS, keys.LOG)
"""All that they read and write in `backups.copy_to`."""
OPERATORS_WRITE = (keys.SETTINGS, keys.AGENTS, SEED, keys.ORDERS)
"""What chooses the code that members run, and the data that they serve."""
KEPT_DAYS = 7
"""How long the cluster's own bucket keeps what was deleted or overwritten."""
