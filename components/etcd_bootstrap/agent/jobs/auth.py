"""Making etcd's users and roles match the declared grants.

A declared client is one etcd user, with one role that the agent made, the role `root` if it is an
admin, and no other. The agent records what it made only in the names of roles, so every backup has
that record. Users that the program never named are left alone, and so are their roles.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping

from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.etcd.client import Client, prefix_range
from etcd_bootstrap.etcd.users import READ, READ_WRITE, Login, Permission, Users
from etcd_bootstrap.formats.settings import ADMIN, Grant

_OUR_ROLES = "pulumi-etcd/"
_CLIENT_ROLE = f"{_OUR_ROLES}client/"
_TURNED_ON = f"{_OUR_ROLES}turned-auth-on"


def reconcile(
    client: Client,
    grants: tuple[Grant, ...] | None,
    former_clients: Collection[str] = (),
    passwords: Mapping[str, str] | None = None,
) -> None:
    """Make etcd's auth match `grants`. If that is None, undo what the agent has set up.

    `passwords` is `Keys.passwords`. It is safe to repeat after a failure at any step. Even its
    reads pass through etcd's log.
    """
    users = Users(client)
    roles = users.roles()
    # Turn auth off before the users are deleted, or the clients would be locked out meanwhile.
    if grants is None and _TURNED_ON in roles and users.enforced():
        users.enforce(False)
    declared = {grant.client: grant for grant in grants or () if grant.client != ADMIN}
    made = {role.removeprefix(_CLIENT_ROLE) for role in roles if role.startswith(_CLIENT_ROLE)}
    former = set() if grants is None else set(former_clients)
    if undeclared := (made | former) - {*declared, ADMIN}:
        for name in sorted(undeclared & set(users.names())):
            # A user that only our role marks may be the client of the cluster that a seed is from.
            if name in former or set(users.roles_of(name)) <= {_CLIENT_ROLE + name, ADMIN}:
                users.delete(name)
    wanted = {_CLIENT_ROLE + name for name in declared} | (
        {_TURNED_ON} if grants is not None else set()
    )
    for role in roles:
        if role.startswith(_OUR_ROLES) and role not in wanted:
            users.delete_role(role)
    if grants is None:
        return

    names, enforced = users.names(), users.enforced()
    secrets = {name: (passwords or {}).get(g.password_id, "") for name, g in declared.items()}
    if not enforced and ADMIN not in roles:
        users.add_role(ADMIN)
    for name, grant in declared.items():
        if _CLIENT_ROLE + name not in roles:
            users.add_role(_CLIENT_ROLE + name)
        _set_permissions(users, grant)
        if name not in names:
            users.add(name, secrets[name])
        _set_roles(users, grant)
    if not enforced:
        _turn_on(users, names, roles)
    # etcd tries a password only while auth is on.
    awaited = [name for name, grant in declared.items() if grant.password_id and not secrets[name]]
    for name in sorted(declared.keys() & set(names) - set(awaited)):
        _set_password(users, declared[name], secrets[name])
    if awaited:
        raise AgentError(f"the keys with the password of {awaited[0]} have not reached me")


def _turn_on(users: Users, names: tuple[str, ...], roles: tuple[str, ...]) -> None:
    if ADMIN not in names:
        users.add(ADMIN)
    if ADMIN not in users.roles_of(ADMIN):
        users.give(ADMIN, ADMIN)
    if _TURNED_ON not in roles:
        users.add_role(_TURNED_ON)
    users.enforce(True)


def _set_roles(users: Users, grant: Grant) -> None:
    wanted = {_CLIENT_ROLE + grant.client, *([ADMIN] if grant.admin else [])}
    held = set(users.roles_of(grant.client))
    # Give first, so that a key which both the old roles and the new allow is never out of reach.
    for role in sorted(wanted - held):
        users.give(grant.client, role)
    for role in sorted(held - wanted):
        users.take(grant.client, role)


def _set_password(users: Users, grant: Grant, password: str) -> None:
    login = users.try_password(grant.client, password or "none")
    if login is (Login.ACCEPTED if password else Login.HAS_NO_PASSWORD):
        return
    if password and login is Login.WRONG_PASSWORD:
        users.change_password(grant.client, password)
        return
    # Whether a user has a password is fixed when the user is added.
    users.delete(grant.client)
    users.add(grant.client, password)
    _set_roles(users, grant)


def _set_permissions(users: Users, grant: Grant) -> None:
    role = _CLIENT_ROLE + grant.client
    kinds = {**dict.fromkeys(grant.read, READ), **dict.fromkeys(grant.write, READ_WRITE)}
    wanted = {Permission(kind, *prefix_range(prefix)) for prefix, kind in kinds.items()}
    held = users.permissions(role)
    # Grant first, for the same reason as in `_set_roles`.
    for permission in sorted(wanted - held):
        users.permit(role, permission)
    for permission in sorted(held):
        if permission[1:] not in {kept[1:] for kept in wanted}:
            users.forbid(role, permission)
