"""What faults interrupt. Each change returns once the cluster is seen to have begun it.

One that has a second part returns it, to be called when the round's faults have ended.
"""

import io
import itertools
import math
import time
import zipfile
from dataclasses import replace

from etcd_bootstrap.etcd import der
from etcd_bootstrap.formats.orders import RestoreOrder
from etcd_bootstrap.formats.settings import RecoveryPolicy, Revoked
from etcd_bootstrap.rules.recovery import undo_copies
from pulumi_etcd.userdata.bundle import Bundle
from tests.campaign import wire
from tests.campaign.accidents import WIPE
from tests.campaign.grounds.base import ETCD, GRANTS, attempt
from tests.campaign.history import Licence
from tests.campaign.scene import Broken
from tests.campaign.schedule import CHUNKS, destroys_data, other_size, replaces_disks
from tests.campaign.undoing import Undo
from tests.support.pki import client_context

_SHIPPED = 1.0
"""Promise 9: a write that was acknowledged so many seconds before every disk went is kept."""
_MAX_LOSS = 2.0


class Changes:
    def __init__(self, scene):
        self._scene, self._ground = scene, scene.ground
        self._serials = itertools.count(1)

    def scale(self, round, dice):
        size = self._ground.settings.size
        self._ground.up(size=other_size(size))
        self._await(lambda record: not len(record.members) == len(record.voters) == size)

    def roll_settings(self, round, dice):
        # So few entries between snapshots make a member that lags catch up from one.
        flags = {"snapshot-count": str(100 + next(self._serials))}
        self._roll(etcd=replace(self._ground.settings.etcd, flags=flags))

    def roll_version(self, round, dice):
        etcd = self._ground.settings.etcd
        (other,) = set(self._ground.versions) - {etcd.version}
        self._roll(etcd=replace(etcd, version=other))

    def roll_agent(self, round, dice):
        data = io.BytesIO(self._ground.agent.data)
        with zipfile.ZipFile(data, "a") as archive:
            archive.comment = b"%d" % next(self._serials)
        self._ground.agent = Bundle(data.getvalue())
        self._take_up()

    def roll_machines(self, round, dice):
        settings = self._ground.settings
        risky = replaces_disks(round.change, settings.topology) and self._destroys_more(round)
        if risky and settings.size == 3:
            self._license(self._backed_up())
        self._roll(template=f"template-{next(self._serials)}")

    def revoke(self, round, dice):
        """Promise 15. A client's certificate is revoked, and then no member may let it in."""
        scene, settings, authority = self._scene, self._ground.settings, self._ground.pki.client_ca
        pair = authority.issue("leaver")
        leaver = client_context(authority.cert, pair.cert, pair.key)
        leaver.check_hostname = False

        def admitting():
            return list(scene.clients.ask(self._ground.machines, wire.is_let_in, context=leaver))

        scene.until(admitting, "the certificate does not work")
        revoked = *settings.access.revoked_clients, Revoked(*der.serials(pair.cert))
        self._roll(
            access=replace(settings.access, revoked_clients=revoked),
            etcd=replace(settings.etcd, revocations=settings.etcd.revocations + 1),
        )

        def try_again():
            scene.whole(1)
            if machines := admitting():
                raise Broken(f"{machines[0].name} lets in a revoked certificate")
            return 1

        return try_again

    def switch_auth(self, round, dice):
        """It turns auth on, with a client that has a password, or off again."""
        self._take_up(auth=None if self._ground.settings.auth else GRANTS)

    def undo(self, round, dice):
        undo = Undo(self._scene, next(self._serials))
        undo.begin()
        return undo.finish

    def lose_majority(self, round, dice):
        scene, machines = self._scene, self._ground.machines
        victims, kept = dice.sample(machines, len(machines) // 2 + 1), self._backed_up()
        if not self._destroys_more(round):
            survivors = [machine for machine in machines if machine not in victims]
            revisions = scene.clients.ask(survivors, lambda etcd: etcd.status().revision)
            kept = max([kept, *revisions.values()])
            # etcd syncs the index of its last commit only with the next entry.
            now = scene.clients.now()
            scene.until(lambda: len(scene.clients.acknowledged(now)) >= 5, "no writes")
        self._restored_after(lambda: self._lose(victims, dice, lambda _: kept))

    def lose_all(self, round, dice):
        scene, harmed = self._scene, any(fault.kind in CHUNKS for fault in round.faults)
        if not harmed:
            scene.until(self._ships, "the log is not shipped")
            scene.until(lambda: self._due_in_store(scene.clients.now()), "no writes")
            scene.seen["losses of every disk that were held to a second"] += 1
        backed_up = self._backed_up()

        def kept(struck):
            return backed_up if harmed else max(self._due_in_store(struck))

        self._restored_after(lambda: self._lose(self._ground.machines, dice, kept))

    def lose_too_much(self, round, dice):
        """Promise 10. The store shows only an old backup, until an operator recovers the rest."""
        scene, ground = self._scene, self._ground
        oldest = min(scene.backups())
        time.sleep(3 * _MAX_LOSS)  # So that the known writes reach far enough past it.
        # New settings also make each agent publish how far it has got.
        ground.up(recovery=RecoveryPolicy(max_loss=_MAX_LOSS))
        scene.until(lambda: ground.progress().done, "the settings are not taken")
        generation, kept, hidden = ground.record().generation, max(scene.backups()).revision, {}

        def hide(_):
            for key in {one.key for one in (*ground.backups(), *ground.chunks())} - {oldest.key}:
                hidden[key] = ground.read(key)
                ground.delete(key)
            return kept

        def asks():
            if ground.record().generation > generation:
                raise Broken(f"it restored {ground.record().restored}, past max_loss")
            return any("recovery.max_loss" in status.sentence for status in scene.fresh())

        self._lose(ground.machines, dice, hide)
        scene.until(asks, "no agent asks about the loss")
        for key, data in sorted(hidden.items(), reverse=True):  # The log before its backups.
            if data is not None:
                ground.write(key, data)
        ground.up(recovery=RecoveryPolicy())

    def order_restore(self, round, dice):
        """A majority of the disks survive it, so it may lose nothing."""
        self._license(math.inf)
        self._order()

    def undo_restore(self, round, dice):
        """Promise 11. An operator restores an old backup, and then what that replaced."""
        scene, ground = self._scene, self._ground
        generation, oldest = ground.record().generation, min(scene.backups())
        self._license(math.inf)
        self._order(source=oldest.key)

        def undo():
            audit = scene.whole(generation + 1)
            scene.clients.history.undone.add(audit.copies[0].cluster)
            copies = undo_copies.copies(ground.backups(), generation)
            if not copies:
                raise Broken("the store has no copy of what the restore replaced")
            self._order(source=max(copies).key)
            return generation + 2

        return undo

    def _order(self, **more):
        order = RestoreOrder(self._ground.record().generation, **more)
        self._restored_after(lambda: self._ground.order(restore=order))

    def _due_in_store(self, moment):
        """The revisions of the writes that must be shipped by then. New clients begin with none."""
        calls = self._scene.clients.acknowledged()
        return [call.reply.revision for call in calls if call.end < moment - _SHIPPED]

    def _restored_after(self, cause):
        generation = self._ground.record().generation
        cause()
        self._await(lambda record: record.ending or record.generation > generation)

    def _lose(self, victims, dice, kept):
        """At one moment, or each would be repaired. `kept(moment)` gives the licence."""
        ground = self._ground
        replaceable = "lose_disk" not in ground.lacks(ground.topology)
        destroyed = [machine for machine in victims if dice.random() < 0.4 and replaceable]
        wiped = [machine for machine in victims if machine not in destroyed]
        self._scene.note(f"wiping {wiped}, destroying {destroyed}")
        with ground.lock:
            struck = self._scene.clients.now()
            for machine in victims:
                machine.freeze()
            self._scene.clients.history.licences.append(Licence(struck, kept(struck)))
            for machine in wiped:
                attempt(ground.signal, machine, ETCD, "KILL")
                ground.shell(machine, WIPE)
            for _ in ground.destroy(destroyed, disks_too=True):
                pass
            for machine in wiped:
                machine.freeze(False)

    def _ships(self):
        newest, generation = max(self._scene.backups()), self._ground.record().generation
        sound = newest.generation == generation and self._scene.makes_up_for_harm(newest)
        return sound and any(s.log and not s.log.trouble for s in self._scene.fresh())

    def _destroys_more(self, round):
        return any(destroys_data(fault.kind, self._ground.topology) for fault in round.faults)

    def _backed_up(self):
        """The revision of the newest unharmed backup, once that is well within `max_loss`.

        If faults have harmed every recent one, the agents would rightly wait for an order.
        """
        scene, oldest = self._scene, self._ground.settings.max_loss * 2 / 3
        scene.until(lambda: time.time() - max(scene.backups()).time < oldest, "no recent backup")
        return max(scene.backups()).revision

    def _license(self, kept):
        clients = self._scene.clients
        clients.history.licences.append(Licence(clients.now(), kept))

    def _roll(self, **changes):
        self._ground.up(**changes)
        self._await(lambda record: record.turn)

    def _take_up(self, **changes):
        """A change for which no member takes a turn. It has begun once an agent has read it."""
        ground = self._ground
        ground.up(**changes)
        self._await(lambda _: ground.settings.serial in {s.serial for s in ground.statuses()})

    def _await(self, begun):
        self._scene.until(lambda: begun(self._ground.record()), "no change began", pause=0.02)
