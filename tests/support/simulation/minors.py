"""etcd's cluster version, and what it refuses to a member or a snapshot of another one.

The cluster version rises once every member runs a later minor version. Only the Downgrade API
lowers it. From 3.6 on, a member's storage has the form of that version.
"""

from etcd_bootstrap.errors import EtcdError
from etcd_bootstrap.etcd import versions
from etcd_bootstrap.etcd.log import Exit

OLDER, NEWER = "3.5.33", "3.6.14"
TOO_OLD = Exit("server version is lower than determined cluster version", version_too_old=True)
_OLDER = versions.minor(OLDER)


def decide(world):
    """What each leader does now and then."""
    for leader, flock in list(world.raft.leaders.values()):
        log = leader.etcd.log
        running = {host.minor for host in flock}
        complete = {member.id for member in log.members} <= {h.etcd.member_id for h in flock}
        if log.downgrading and log.minor > _OLDER:
            world.raft.commit(leader, minor=_OLDER)
        elif log.downgrading and complete and running == {_OLDER}:
            world.raft.commit(leader, downgrading=False)
        elif not log.downgrading and complete and min(running) > log.minor:
            world.raft.commit(leader, minor=min(running))
        else:
            continue
        world.changes += 1


def downgrade(raft, host, series):
    """With no `series`, it is cancelled."""
    if not raft.serves(host):
        raise EtcdError("no leader")
    leader = raft.leader_of(host)
    log = leader.etcd.log
    if bool(series) == log.downgrading or (series and log.minor == _OLDER):
        raise EtcdError("the downgrade is under way, or none is, or its target is invalid")
    raft.commit(leader, downgrading=bool(series))


def storage_version(host):
    return f"{versions.series(host.etcd.log.minor)}.0" if host.minor > _OLDER else ""


def downgrade_to(host):
    """A member before 3.6 does not report it."""
    told = host.minor > _OLDER and host.etcd.log.downgrading
    return f"{versions.series(_OLDER)}.0" if told else ""
