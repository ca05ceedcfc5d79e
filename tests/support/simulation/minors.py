"""etcd's cluster version, and what it refuses to a member or a snapshot of another one.

The cluster version rises once every member runs a later minor version. Only the Downgrade API
lowers it. From 3.6 on, a member's storage has the form of that version.
"""

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd import versions

OLDER, NEWER = "3.5.33", "3.6.14"
TOO_OLD = "server version is lower than determined cluster version"
_OLDER = versions.minor(OLDER)


def decide(world):
    """What each leader does every few seconds."""
    for leader, flock in list(world.raft.leaders.values()):
        log = leader.etcd.log
        running = {host.minor for host in flock}
        complete = {member.id for member in log.members} <= {h.etcd.member_id for h in flock}
        if log.downgrading and complete and log.minor > _OLDER:
            world.raft.commit(leader, minor=_OLDER)
        elif log.downgrading and complete and leader.minor == _OLDER:
            # 3.5 compares the members' cluster versions, and not the versions that they run.
            world.raft.commit(leader, downgrading=False)
        elif not log.downgrading and complete and min(running) > log.minor:
            world.raft.commit(leader, minor=min(running))
        else:
            continue
        world.changes += 1


def downgrade(raft, host, series):
    """With no `series`, it is cancelled."""
    leader = raft.leader_for(host)
    log = leader.etcd.log
    if series and (log.downgrading or log.minor == _OLDER):
        raise EtcdError("a downgrade is under way, or its target is invalid")
    if series or log.downgrading:
        raft.commit(leader, downgrading=bool(series))


def admits(log, minor):
    """Whether a new member of that minor version can join. During a downgrade none can."""
    return log.minor <= minor and not log.downgrading


def storage_version(host):
    return f"{versions.series(host.etcd.log.minor)}.0" if host.minor > _OLDER else ""


def downgrade_to(host):
    """A member before 3.6 does not report it."""
    told = host.minor > _OLDER and host.etcd.log.downgrading
    return f"{versions.series(_OLDER)}.0" if told else ""
