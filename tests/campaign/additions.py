"""Lines that a test adds to the agent's bundle."""

import io
import zipfile

from pulumi_etcd.userdata.bundle import Bundle

_FIRST_MODULE = "etcd_bootstrap/__init__.py"


def with_lines(agent, lines):
    """The same bundle, which runs these lines before any of the agent's."""
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(agent.data)) as old, zipfile.ZipFile(output, "w") as new:
        for entry in old.infolist():
            added = lines if entry.filename == _FIRST_MODULE else ""
            new.writestr(entry, old.read(entry) + added.encode())
    return Bundle(output.getvalue())
