"""The faults that harm the data on a member's disk."""

import time

from tests.campaign.grounds.base import ETCD, Missed, attempt

MEMBER = '"${DISK:?}"/etcd/member'
WIPE = 'rm -rf "${DISK:?}"/*'
CANARY, SOUND, WRONG = "canary", "the canary sings", "the canary sinks"
_NOISE = "dd if=/dev/urandom conv=notrunc,fsync status=none"
_DAMAGE = {
    "the log's head": f"{_NOISE} bs=64 count=1 of=$(ls wal/*.wal | tail -1)",
    "the log's middle": f"{_NOISE} bs=64 count=1 seek=3 of=$(ls wal/*.wal | tail -1)",
    "a deleted log": "rm -r wal",
    "the database's head": f"{_NOISE} bs=4096 count=2 of=snap/db",
    "a truncated database": "truncate -s 8192 snap/db",
    "a deleted database": "rm snap/db",
    "the ledger": f"{_NOISE} bs=64 count=1 of=ledger.json",
}
_FALSIFY = f"""
cd snap && grep -q '{SOUND}' db && LC_ALL=C sed -i 's/{SOUND}/{WRONG}/g' db && sync db .
"""
_FILL = """
mountpoint -q $DISK && cd $DISK || exit
for size in 8G 4G 2G 1G 1G 1G 1G 512M 256M 128M 64M 32M 16M 8M 4M 2M 1M; do
    fallocate -l $size $(mktemp filler.XXXXXX) 2>/dev/null
done
cat /dev/zero >filler.last 2>/dev/null
test $(stat -f -c %a .) = 0
"""
_FREE = "mountpoint -q $DISK && rm -f $DISK/filler.* && sync $DISK"
"""Without the sync, a power cut could bring the files back."""
_COPY = "cp -a --sparse=always"
_SNAPSHOT = '"${SPARE:?}"/snapshot'
_OUTGROWN = 20
"""Seconds after which the peers know that a disk is past its snapshot."""


class Accidents:
    def __init__(self, scene):
        self._scene, self._ground = scene, scene.ground
        self._hung, self._snapshots = set(), {}

    def wipe(self, machine, dice):
        self._ground.shell(machine, f"test -d {MEMBER}/wal && {{ {WIPE}; true; }}")
        killed = dice.random() < 0.5 and attempt(self._ground.signal, machine, ETCD, "KILL")
        yield "" if killed else "under a running etcd"

    def damage(self, machine, dice):
        what = dice.choice(list(_DAMAGE))
        self._edit(machine, _DAMAGE[what])
        yield what

    def wrong_data(self, machine, dice):
        """A value changes in a database that still opens. No round ends while a member has it."""
        self._must_be_awake(machine)
        self._edit(machine, _FALSIFY)
        yield from self._cut_power([machine]) if dice.random() < 0.5 else [""]

    def snapshot_disks(self):
        """Of the machines that have none, for `put_back`."""
        for machine in self._ground.machines:
            if machine not in self._snapshots:
                machine.freeze()
                self._ground.shell(machine, f"rm -rf {_SNAPSHOT}; {_COPY} {MEMBER} {_SNAPSHOT}")
                machine.freeze(False)
                self._snapshots[machine] = time.monotonic()

    def put_back(self, machine, dice):
        """With a power cut, since a disk is not swapped under a machine that runs."""
        self._must_be_awake(machine)
        if time.monotonic() - self._snapshots.get(machine, time.monotonic()) < _OUTGROWN:
            raise Missed
        self._ground.shell(machine, f"test -d {MEMBER}")
        machine.freeze()
        script = f"rm -rf {MEMBER}; {_COPY} {_SNAPSHOT} {MEMBER}; sync -f {MEMBER}"
        self._ground.shell(machine, script)
        del self._snapshots[machine]
        return self._cut_power([machine])

    def full_disk(self, machine, dice):
        self._ground.shell(machine, _FILL)
        # A full disk hurts etcd only when it starts, or when its database must grow.
        if killed := dice.random() < 0.5:
            attempt(self._ground.signal, machine, ETCD, "KILL")
        else:
            self._scene.clients.ask([machine], lambda etcd: etcd.put("ballast", bytes(1 << 20)))
        yield "and etcd killed" if killed else "and a large write"
        self._scene.chores.append(self._free_disks)

    def _free_disks(self):
        """Whether it is done. The disk may be on another machine by now, or not mounted yet."""
        ground = self._ground
        freed = [attempt(ground.shell, machine, _FREE) for machine in ground.machines]
        return all(freed) and len(freed) >= ground.settings.size

    def _edit(self, machine, script):
        ground = self._ground
        ground.shell(machine, f"test -s {MEMBER}/snap/db && ls {MEMBER}/wal/*.wal")
        ground.signal(machine, ETCD, "STOP")
        try:
            ground.shell(machine, f"cd {MEMBER} && {script}")
        finally:
            attempt(ground.signal, machine, ETCD, "KILL")

    def _must_be_awake(self, machine):
        if not machine.running or machine in self._hung:
            raise Missed

    def _cut_power(self, machines):
        if not machines:
            raise Missed
        for machine in machines:
            machine.freeze()
        for machine in machines:
            machine.power_off()
            self._hung.discard(machine)
        yield
        for machine in machines:
            if machine in self._ground.machines:
                machine.boot()
