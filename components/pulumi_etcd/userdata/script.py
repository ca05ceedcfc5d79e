"""The bootstrap script: the files under `guest/`, filled in and joined."""

from __future__ import annotations

import re
from importlib import resources

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import Boot
from pulumi_etcd.userdata.bundle import Bundle

EMBEDDED, S3, GCS, GUESTINFO = "embedded", "s3", "gcs", "guestinfo"
"""Where `guest/seed.py` finds the agent."""

NAME = "zz-pulumi-etcd"
"""What cloud-init calls the script. It runs scripts in order of name, and the user's must go first:
they may set up a proxy or a CA."""

_LIBRARY = "/usr/local/lib/pulumi-etcd"
_HEREDOC_END = "PULUMI_ETCD_EOF"
_PLAIN_PATH = re.compile(r"(/[A-Za-z0-9_][A-Za-z0-9_.-]*)+")


def render(boot: Boot, agent: Bundle, source: str, proxy: str = "") -> str:
    """`proxy` is as `values.proxy` returns it, and so needs no quoting."""
    folders = {"disk": boot.disk, "home": boot.home, "binaries": boot.binaries}
    for name, folder in folders.items():
        # These go into units and shell scripts, whose rules for quoting differ.
        if not _PLAIN_PATH.fullmatch(folder):
            raise ValueError(
                f"{name} is {folder!r}: give an absolute path of letters, digits, `_`, `.` and `-`."
            )
    values = {**folders, "library": _LIBRARY, "sha256": agent.sha256, "source": source}
    values["proxy"] = proxy and f" http_proxy={proxy} https_proxy={proxy}"
    values["programs"] = _template("programs.sh", values) if source in (S3, GCS) else ""
    files = [
        _put("/etc/pulumi-etcd/boot.json", documents.dump(boot).decode() + "\n"),
        _put(f"{_LIBRARY}/seed.py", _template("seed.py", {})),
        *(
            _put(f"/etc/systemd/system/{name}", _template(name, values))
            for name in ("etcd.service", "etcd-bootstrap.service")
        ),
        *(
            _put(f"/usr/local/bin/{name}", _template(f"{name}.sh", values), 0o755)
            for name in ("etcdctl", "etcd-bootstrap")
        ),
    ]
    if source == EMBEDDED:
        # Some shells dislike very long lines.
        lines = re.findall(".{1,1024}", agent.packed)
        files.append(_put(f"{_LIBRARY}/agent.packed", "\n".join(lines) + "\n"))
    return _template("bootstrap.sh", {**values, "files": "".join(files)})


def resume_hook() -> str:
    """Return the part for cloud-init that runs the script again if it has never finished."""
    return _template("resume.sh", {"name": NAME, "library": _LIBRARY})


def _template(name: str, values: dict[str, str]) -> str:
    text = (resources.files("pulumi_etcd.userdata") / "guest" / name).read_text("ascii")
    # One pass, so that a value is never searched for placeholders itself.
    return re.sub(r"@([a-z0-9]+)@", lambda match: values[match[1]], text)


def _put(path: str, content: str, mode: int = 0o644) -> str:
    """Return the shell command that writes a file from a here-document.

    Only `boot.json` holds text from the user. That is one line of JSON, so it cannot end the
    here-document early.
    """
    return f"put {path} {mode:o} <<'{_HEREDOC_END}'\n{content}{_HEREDOC_END}\n"
