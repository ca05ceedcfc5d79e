"""Where each document lies in the store."""

SETTINGS = "settings.json"
RECORD = "record.json"
FOUNDED = "founded.json"
"""A second copy of the record, written once a generation serves. If the record is lost, this keeps
the agents from founding a new cluster."""
ORDERS = "orders.json"
STATUSES = "status/"
"""One `<member>.json` for each agent."""
BACKUPS = "backups/"
AGENTS = "agent/"
"""One `<sha256>.pyz` for each agent bundle."""
AGE = f"{AGENTS}age-"
"""Followed by its SHA-256, the `age` program for one kind of processor."""
DISAGREEMENTS = "members/disagreements.json"
COUNTERS = "members/marks.json"
LOG = "members/log/"
"""A folder of chunks and checkpoints for each lineage."""
RECENT = f"{LOG}recent/"
"""The same, for those that will be merged or deleted within minutes. They have a folder of their
own so that a bucket can forget them sooner, and so that a listing need not pass what is left of
them: see `archive.listing`."""
PROOF = "members/proof.json"
SET_ASIDE = "members/set-aside/"
"""Copies of databases that members have put out of use."""
HISTORY = "members/history.json"
LOGS = "members/journals/"
"""One `<member>.json` for each agent."""


def merged_log(lineage: str) -> str:
    return f"{LOG}{lineage}/"


def recent_chunks(lineage: str) -> str:
    return f"{RECENT}{lineage}/chunks/"


def recent_checkpoints(lineage: str) -> str:
    return f"{RECENT}{lineage}/hashes/"


def place_in_log(generation: int, index: int) -> str:
    """Return how a name in the log begins in format 2. Such names sort in the log's own order."""
    return f"v2_g{generation:06}_i{index:016}"
