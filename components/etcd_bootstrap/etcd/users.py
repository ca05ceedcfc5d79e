"""etcd's users and roles."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

from etcd_bootstrap.etcd.client import Client, Rejected
from etcd_bootstrap.net.grpc.protobuf import Message

READ, READ_WRITE = 0, 2
_UNIMPLEMENTED = 12


class Permission(NamedTuple):
    kind: int
    key: bytes
    end: bytes


class Login(enum.Enum):
    ACCEPTED = enum.auto()
    WRONG_PASSWORD = enum.auto()
    HAS_NO_PASSWORD = enum.auto()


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

    def add(self, user: str, password: str = "") -> None:
        """Add a user. With no password, only a certificate of that name can act as the user."""
        options = {"no_password": not password}
        self._call("UserAdd", {"name": user, "password": password, "options": options})

    def change_password(self, user: str, password: str) -> None:
        """Change a password. It has no effect on a user who was added without one."""
        self._call("UserChangePassword", {"name": user, "password": password})

    def try_password(self, user: str, password: str) -> Login:
        """Auth must be on."""
        try:
            self._call("Authenticate", {"name": user, "password": password})
        except Rejected as error:
            if "no password user" in str(error):
                return Login.HAS_NO_PASSWORD
            if "authentication failed" not in str(error):
                raise
            return Login.WRONG_PASSWORD
        return Login.ACCEPTED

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
