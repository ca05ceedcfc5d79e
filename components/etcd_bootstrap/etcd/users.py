"""etcd's users and roles."""

from __future__ import annotations

from typing import Any, NamedTuple

from etcd_bootstrap.etcd.client import Client, Rejected
from etcd_bootstrap.net.grpc.protobuf import Message

READ, READ_WRITE = 0, 2
_UNIMPLEMENTED = 12


class Permission(NamedTuple):
    kind: int
    key: bytes
    end: bytes


class Users:
    def __init__(self, client: Client) -> None:
        self._client = client

    def enforced(self) -> bool:
        """Return whether auth is on."""
        try:
            return bool(self._call("AuthStatus", {}).enabled)
        except Rejected as error:
            if error.code != _UNIMPLEMENTED:
                raise
        # etcd 3.4 has no AuthStatus. But the error for a login with no name shows whether auth is
        # on.
        try:
            self._call("Authenticate", {})
        except Rejected as error:
            if "not enabled" in str(error):
                return False
            if "authentication failed" not in str(error):
                raise
        return True

    def enforce(self, on: bool) -> None:
        self._call("AuthEnable" if on else "AuthDisable", {})

    def names(self) -> tuple[str, ...]:
        return tuple(self._call("UserList", {}).users)

    def add(self, user: str) -> None:
        """Add a user with no password, who can log in only with a certificate of that name."""
        self._call("UserAdd", {"name": user, "options": {"no_password": True}})

    def delete(self, user: str) -> None:
        self._call("UserDelete", {"name": user})

    def roles_of(self, user: str) -> tuple[str, ...]:
        return tuple(self._call("UserGet", {"name": user}).roles)

    def give(self, user: str, role: str) -> None:
        self._call("UserGrantRole", {"user": user, "role": role})

    def take(self, user: str, role: str) -> None:
        self._call("UserRevokeRole", {"name": user, "role": role})

    def roles(self) -> tuple[str, ...]:
        return tuple(self._call("RoleList", {}).roles)

    def add_role(self, role: str) -> None:
        self._call("RoleAdd", {"name": role})

    def delete_role(self, role: str) -> None:
        self._call("RoleDelete", {"role": role})

    def permissions(self, role: str) -> set[Permission]:
        found = self._call("RoleGet", {"role": role}).perm
        return {Permission(p.permType, p.key, p.range_end) for p in found}

    def permit(self, role: str, permission: Permission) -> None:
        """Grant the role a permission, which replaces any that it has on the same range."""
        perm = dict(zip(("permType", "key", "range_end"), permission))
        self._call("RoleGrantPermission", {"name": role, "perm": perm})

    def forbid(self, role: str, permission: Permission) -> None:
        request = {"role": role, "key": permission.key, "range_end": permission.end}
        self._call("RoleRevokePermission", request)

    def _call(self, method: str, request: dict[str, Any]) -> Message:
        return self._client.call(f"Auth/{method}", request, 10.0)
