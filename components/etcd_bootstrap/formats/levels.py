"""The levels of what an agent can read in the store.

Each level adds a kind of stored data. While agents of different levels share a cluster, all of them
write only the lowest: see `rules.upkeep.new_agent.unable_to_read`.
"""

SNAPSHOTS = 1
"""The cluster record, the members' own files and snapshots."""
LOG = 2
"""The shipped log. An agent below this level would prune the snapshots that the log starts from."""
CHECKPOINTS = 3
"""Checkpoints, and a restore to an empty database whose revision is raised."""
COMPRESSED = 4
"""Format 2 of the archive: compressed snapshots, encryption, the folder of recent chunks, and
checkpoints whose hash was read from the database's file."""
CURRENT = COMPRESSED
