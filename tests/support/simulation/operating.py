"""The operator, who acts once the faults have stopped, and only as a status or the docs ask."""

from etcd_bootstrap.formats.orders import NEWEST, NOTHING, ReplaceOrder
from tests.support.simulation import faults
from tests.support.simulation.host import BAD_FLAG


def put_the_version_back(world):
    """A member that a bad flag keeps down takes the right flags only on its own minor version."""
    for host in world.hosts:
        config = host.disk.directory and host.disk.directory.disk_state.config
        if config and BAD_FLAG in config.flags and config.version != world.settings.etcd.version:
            faults.change(world, config.version)


def follow_advice(world):
    """What a cluster that serves asks of its operator."""
    for said in [
        host.step.reason for host in world.members() if host.step and host.planned is None
    ]:
        if "add --cancel to that" in said:
            world.order(restore=None)
        if "I replace no more" in said and world.platform.makes_duds:
            faults.resume(world)
        blameless = "etcd was killed" in said or (world.froze_a_trial and "does not serve" in said)
        if blameless and "went back to its old settings" in said and world.now % 20 == 0:
            faults.resume(world)
        for host in [h for h in world.hosts if said.startswith(f"{h.machine.name} stays, as")]:
            if "terminate it" in said and host not in world.members():
                faults.terminate(world, host)
                world.disturb()
            elif "`pulumi-etcd replace" in said and world.now % 20 == 0:
                faults.order_replace(world, host)
        if "the majority may be the wrong one" in said and world.now % 20 == 0:
            for host in [h for h in world.hosts if f"the data of {h.machine.name} differs" in said]:
                for member in [m for m in host.copy.members if m.name == host.machine.name]:
                    order = ReplaceOrder(member.name, member.member_id, member.machine.id)
                    world.order(replace=order)
        if "if it is gone for good" in said and world.now % 20 == 0:
            for member in {
                member for host in world.members() if host.copy for member in host.copy.members
            }:
                gone = all(host.machine.peer_url != member.machine.peer_url for host in world.hosts)
                if gone and f"replace {member.name}`" in said:
                    world.order(
                        replace=ReplaceOrder(member.name, member.member_id, member.machine.id)
                    )


def end_an_outage(world):
    """What a cluster that has long had no quorum asks of its operator."""
    steps = [host.step for host in world.hosts if host.step]
    reasons = " ".join(
        step.reason for step in steps if step.stuck or "record is lost" in step.reason
    )
    for stray in [b for b in (world.store.backups if world.store else ()) if b.generation == 99]:
        if f"if {stray.key} is this cluster's newest" in reasons:
            del world.store.backups[stray]
    harmed = any(directory.damaged or directory.parted_at for directory in world.directories())
    moved = any(
        member.id == host.etcd.member_id and member.peer_url != host.machine.peer_url
        for host in world.hosts
        if host.etcd
        for member in host.etcd.log.members
    )
    # A record that was rebuilt while a member was away does not know what holds its data.
    members = [recorded for host in world.hosts if host.copy for recorded in host.copy.members]
    unknown = any(not recorded.machine.storage_id for recorded in members)
    unknown |= _awaits_a_dropped_disk(world, members, steps)
    if "restore" in reasons or harmed or moved or unknown:
        source = NOTHING if "no good backup" in reasons else NEWEST
        world.transcript.append(f"> order_restore {source}")
        faults.order_restore(world, source, force=unknown)


def _awaits_a_dropped_disk(world, members, steps):
    """The stack has let go of a member's disk, and the record never learned of its removal."""
    declared = {machine.storage_id for machine in world.platform.declared.values()}
    dropped = not world.elastic and any(m.machine.storage_id not in declared for m in members)
    return dropped and any(step.reason.startswith("each survivor must stop") for step in steps)
