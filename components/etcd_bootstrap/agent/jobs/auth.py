"""Making etcd's users and roles match the declared grants.

A client is the user that its certificate names, and has one role that the agent made. The agent
records what it made only in the names of roles. So every backup has that record, and all other
users and roles are left alone.
"""

from __future__ import annotations

from etcd_bootstrap.etcd.client import Client, prefix_range
from etcd_bootstrap.etcd.users import READ, READ_WRITE, Permission, Users
from etcd_bootstrap.formats.settings import ADMIN, Grant

_CLIENT_ROLE = "pulumi-etcd/client/"
_MADE_ADMIN = "pulumi-etcd/made-admin/"
_TURNED_ON = "pulumi-etcd/turned-auth-on"


def reconcile(client: Client, grants: tuple[Grant, ...] | None) -> None:
    """Make etcd's auth match `grants`. If that is None, undo what the agent has set up.

    It is safe to repeat after a failure at any step. Even its reads pass through etcd's log.
    """
    users = Users(client)
    roles = users.roles()
    declared = {grant.client: grant for grant in grants or () if grant.client != ADMIN}
    if grants is None and _TURNED_ON in roles:
        # Turn auth off before the roles are deleted, or the clients would be locked out meanwhile.
        if users.enforced():
            users.enforce(False)
        users.delete_role(_TURNED_ON)
    for role in roles:
        name = role.removeprefix(_MADE_ADMIN)
        if name != role and not (name in declared and declared[name].admin):
            if name in users.names() and ADMIN in users.roles_of(name):
                users.take(name, ADMIN)
            users.delete_role(role)
    for role in roles:
        name = role.removeprefix(_CLIENT_ROLE)
        if name != role and name not in declared:
            if name in users.names() and set(users.roles_of(name)) <= {role}:
                users.delete(name)
            users.delete_role(role)
    if grants is None:
        return
    names = users.names()
    enforced = users.enforced()
    if not enforced and ADMIN not in roles:
        users.add_role(ADMIN)
    for name, grant in declared.items():
        role = _CLIENT_ROLE + name
        if role not in roles:
            users.add_role(role)
        _set_permissions(users, role, grant)
        _enrol(users, name, role, names)
        if grant.admin and ADMIN not in users.roles_of(name):
            if _MADE_ADMIN + name not in roles:
                users.add_role(_MADE_ADMIN + name)
            users.give(name, ADMIN)
    if not enforced:
        _enrol(users, ADMIN, ADMIN, names)
        if _TURNED_ON not in roles:
            users.add_role(_TURNED_ON)
        users.enforce(True)


def _enrol(users: Users, name: str, role: str, names: tuple[str, ...]) -> None:
    if name not in names:
        users.add(name)
    if role not in users.roles_of(name):
        users.give(name, role)


def _set_permissions(users: Users, role: str, grant: Grant) -> None:
    kinds = {**dict.fromkeys(grant.read, READ), **dict.fromkeys(grant.write, READ_WRITE)}
    wanted = {Permission(kind, *prefix_range(prefix)) for prefix, kind in kinds.items()}
    held = users.permissions(role)
    # Grant first, so that a key under both the old prefixes and the new is never out of reach.
    for permission in sorted(wanted - held):
        users.permit(role, permission)
    for permission in sorted(held):
        if permission[1:] not in {kept[1:] for kept in wanted}:
            users.forbid(role, permission)
