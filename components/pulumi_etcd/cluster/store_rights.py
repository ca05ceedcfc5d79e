"""Who may write what in a cloud's store. Members read all of it."""

from etcd_bootstrap.formats import store_keys as keys
from pulumi_etcd.arguments.seed import SEED

MEMBERS_WRITE = (keys.RECORD, keys.FOUNDED, keys.STATUSES, keys.BACKUPS, "members/")
"""The keys and folders that members may write. A folder ends with a slash."""
COPIED = (keys.BACKUPS, keys.LOG)
"""The only folders that members read and write in the second store, `backups.copy_to`."""
OPERATORS_WRITE = (keys.SETTINGS, keys.AGENTS, SEED, keys.ORDERS)
"""Only operators may write these, which decide the code that members run and the data they
serve."""
KEPT_DAYS = 7
"""How long the cluster's own bucket keeps what was deleted or overwritten."""
