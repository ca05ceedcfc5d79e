"""Which changes of CA a running cluster survives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

Trust = Sequence[Mapping[str, str]]
"""A list of CAs, the issuer first. Each has a `name`. A user's CA also has an `identity`."""


def check_rotation(setting: str, old: Trust, new: Trust) -> None:
    """Raise `ValueError` unless members with the old and with the new CAs accept each other."""

    def among(ca: Mapping[str, str], cas: Trust) -> bool:
        return any(
            (c.get("identity") or c["name"]) == (ca.get("identity") or ca["name"]) for c in cas
        )

    if among(old[0], new) and among(new[0], old):
        return
    was, now = old[0]["name"], new[0]["name"]
    if was == now:
        now = "next"
        cause = f"{was!r} is now a different CA, which the members do not trust. Give it a new name"
    elif among(new[0], old):
        cause = f"the members' certificates still come from {was!r}"
    else:
        cause = f"the members do not trust {now!r} yet"
    raise ValueError(f"{setting}: {cause}. {_steps(was, now)}")


def replacement(name: str) -> str:
    """Return the message that refuses a `pulumi up --replace` of a CA that issues."""
    steps = _steps(name, "new" if name == "next" else "next")
    return (
        f"replacing the CA {name!r} would stop the cluster, as no member trusts its successor. "
        f"Change tls.ca instead. {steps}"
    )


def _steps(was: str, now: str) -> str:
    return (
        "A CA is rotated in three steps, with a `pulumi up` after each: "
        f"[{was}, {now}], then [{now}, {was}], then [{now}]"
    )
