"""The fields that we use of etcd's messages, under the names and numbers of its .proto files."""

from __future__ import annotations

from etcd_bootstrap.net.grpc.protobuf import Table

_HEADER = {"cluster_id": (1, int), "member_id": (2, int), "revision": (3, int)}
_REPLY: Table = {"header": (1, _HEADER)}
_ID = {"ID": (1, int)}
_KEY = {"key": (1, bytes)}
_KEY_VALUE = {**_KEY, "mod_revision": (3, int), "value": (5, bytes), "lease": (6, int)}
_RANGE: Table = {
    **_KEY,
    "range_end": (2, bytes),
    "limit": (3, int),
    "revision": (4, int),
    "count_only": (9, bool),
}
_RANGE_REPLY = {**_REPLY, "kvs": (2, [_KEY_VALUE]), "more": (3, bool)}
_PUT = {**_KEY, "value": (2, bytes), "lease": (3, int)}
_COMPARE = {"target": (2, int), "key": (3, bytes), "mod_revision": (6, int)}
_PLAIN = {"request_range": (1, _RANGE), "request_put": (2, _PUT), "request_delete_range": (3, _KEY)}
_NESTED = {"compare": (1, [_COMPARE]), "success": (2, [_PLAIN])}
_OPERATION: Table = {**_PLAIN, "request_txn": (4, _NESTED)}
_TXN = {"compare": (1, [_COMPARE]), "success": (2, [_OPERATION]), "failure": (3, [_OPERATION])}
_RESPONSE = {"response_range": (1, _RANGE_REPLY), "response_txn": (4, {"succeeded": (2, bool)})}
_MEMBER: Table = {
    **_ID,
    "name": (2, str),
    "peerURLs": (3, [str]),
    "clientURLs": (4, [str]),
    "isLearner": (5, bool),
}
_STATUS = {
    **_REPLY,
    "version": (2, str),
    "dbSize": (3, int),
    "leader": (4, int),
    "raftIndex": (5, int),
    "raftTerm": (6, int),
    "raftAppliedIndex": (7, int),
    "errors": (8, [str]),
    "dbSizeInUse": (9, int),
    "isLearner": (10, bool),
    "storageVersion": (11, str),
    "downgradeInfo": (13, {"targetVersion": (2, str)}),
}
_HASH = {**_REPLY, "hash": (2, int), "compact_revision": (3, int)}
_NAME = {"name": (1, str)}
_LOGIN = {**_NAME, "password": (2, str)}
_ROLE = {"role": (1, str)}
_ROLES = {"roles": (2, [str])}
_PERMISSION = {"permType": (1, int), "key": (2, bytes), "range_end": (3, bytes)}

CALLS: dict[str, tuple[Table, Table]] = {
    "KV/Range": (_RANGE, _RANGE_REPLY),
    "KV/Put": (_PUT, _REPLY),
    "KV/DeleteRange": (_KEY, {}),
    "KV/Txn": (_TXN, {**_REPLY, "succeeded": (2, bool), "responses": (3, [_RESPONSE])}),
    "KV/Compact": ({"revision": (1, int), "physical": (2, bool)}, {}),
    "Lease/LeaseGrant": ({"TTL": (1, int), "ID": (2, int)}, {}),
    "Lease/LeaseRevoke": (_ID, {}),
    "Lease/LeaseTimeToLive": (_ID, {"grantedTTL": (4, int)}),
    "Cluster/MemberList": ({}, {"members": (2, [_MEMBER])}),
    "Cluster/MemberAdd": ({"peerURLs": (1, [str]), "isLearner": (2, bool)}, {"member": (2, _ID)}),
    "Cluster/MemberPromote": (_ID, {}),
    "Cluster/MemberRemove": (_ID, {}),
    "Cluster/MemberUpdate": ({**_ID, "peerURLs": (2, [str])}, {}),
    "Maintenance/Status": ({}, _STATUS),
    "Maintenance/Alarm": ({"action": (1, int), "memberID": (2, int), "alarm": (3, int)}, {}),
    "Maintenance/Defragment": ({}, {}),
    "Maintenance/Downgrade": ({"action": (1, int), "version": (2, str)}, {}),
    "Maintenance/HashKV": ({"revision": (1, int)}, _HASH),
    "Maintenance/MoveLeader": ({"targetID": (1, int)}, {}),
    "Maintenance/Snapshot": ({}, {"blob": (3, bytes)}),
    "Auth/AuthStatus": ({}, {"enabled": (2, bool)}),
    "Auth/AuthEnable": ({}, {}),
    "Auth/AuthDisable": ({}, {}),
    "Auth/Authenticate": (_LOGIN, {"token": (2, str)}),
    "Auth/UserList": ({}, {"users": (2, [str])}),
    "Auth/UserAdd": ({**_LOGIN, "options": (3, {"no_password": (1, bool)})}, {}),
    "Auth/UserChangePassword": (_LOGIN, {}),
    "Auth/UserDelete": (_NAME, {}),
    "Auth/UserGet": (_NAME, _ROLES),
    "Auth/UserGrantRole": ({"user": (1, str), "role": (2, str)}, {}),
    "Auth/UserRevokeRole": ({**_NAME, "role": (2, str)}, {}),
    "Auth/RoleList": ({}, _ROLES),
    "Auth/RoleAdd": (_NAME, {}),
    "Auth/RoleDelete": (_ROLE, {}),
    "Auth/RoleGet": (_ROLE, {"perm": (2, [_PERMISSION])}),
    "Auth/RoleGrantPermission": ({**_NAME, "perm": (2, _PERMISSION)}, {}),
    "Auth/RoleRevokePermission": ({**_ROLE, "key": (2, bytes), "range_end": (3, bytes)}, {}),
}
"""The tables of each method's request and reply."""

# Values of etcd's enums.
COMPARE_MOD = 2
ALARM_DEACTIVATE = 2
DOWNGRADE_ENABLE = 1
DOWNGRADE_CANCEL = 2
ALARMS = {"NOSPACE": 1, "CORRUPT": 2}

WAL_RECORD = {"type": (1, int), "data": (3, bytes)}
WAL_METADATA = {"NodeID": (1, int), "ClusterID": (2, int)}
