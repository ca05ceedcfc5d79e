"""`pulumi-etcd status`."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any, NoReturn

from etcd_bootstrap.errors import AgentError
from etcd_bootstrap.formats.status import Status
from etcd_bootstrap.rules.model.prose import about_restore, count, duration
from pulumi_etcd.cli import backups, display
from pulumi_etcd.cli.errors import CommandError
from pulumi_etcd.cli.protection import Protection
from pulumi_etcd.cli.survey import DEGRADED, NOT_KNOWN, WHOLE, Survey
from pulumi_etcd.cli.target import Target

NOT_SERVING = 2
"""The exit status for no quorum, and for no news."""
_CLEAR = "\x1b[H\x1b[2J"
_RENEW_WITHIN = 30 * 86400
_RECENT_RESTORE = 7 * 86400
_PAUSED = "the agents are paused, so nothing heals and no backup is taken"
_FIELDS = """name time state sentence serving version revision generation db_size db_in_use alarms
    paused failure client_url machine_id"""
_PROOF = ("proved", "failed", "reason")


class _Cluster(Survey):
    def __init__(self, target: Target, ask: bool) -> None:
        super().__init__(target, ask)
        published = [*self.published, *self.asked.values()]
        heard, self.protection = self.speaking, Protection(self)
        restores = filter(None, (status.restored for status in published))
        leaders = sorted((m.term, m.time, m.name) for m in self.serving if m.leader)
        self.name, self.leader = target.name, leaders[-1][2] if leaders else None
        self.restored = max(restores, key=lambda restored: restored.time, default=None)
        proofs = filter(None, (status.proof for status in heard))
        self.proof = max(proofs, key=lambda proof: max(proof.proved, proof.failed), default=None)
        pending = () if self.error else _pending(target)
        self.warnings = list(dict.fromkeys([*_warnings(heard, self.now), *pending]))
        self.warnings += filter(None, [target.clock_warning()])

    @property
    def verdict(self) -> str:
        members = super().verdict
        return DEGRADED if members == WHOLE and self.protection.lack else members


@dataclass(frozen=True)
class Look:
    targets: Sequence[Target]
    ask: bool
    as_json: bool

    def show(self, check: bool) -> int:
        clusters = self._clusters()
        self._print(clusters)
        if failures := _failures(clusters):
            if not check:
                raise CommandError(failures)
            display.say(f"pulumi-etcd: {failures}")
        return _code(clusters) if check else 0

    def wait(self, timeout: float) -> int:
        deadline, said = time.monotonic() + timeout, ""
        while _code(clusters := self._clusters()) and time.monotonic() < deadline:
            news = "; ".join(f"{c.name}: {c.verdict}, {_count(c)}" for c in clusters)
            if news != said:
                display.say(said := news)
            time.sleep(1.0)
        self._print(clusters)
        return _code(clusters)

    def watch(self) -> NoReturn:
        while True:
            clusters = self._clusters()
            if not self.as_json:
                print(_CLEAR * sys.stdout.isatty() + display.moment(time.time()))
            self._print(clusters)
            print(_failures(clusters), flush=True)
            time.sleep(2.0)

    def _clusters(self) -> list[_Cluster]:
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda target: _Cluster(target, self.ask), self.targets))

    def _print(self, clusters: list[_Cluster]) -> None:
        """One cluster that cannot be read does not hide the others."""
        known = [cluster for cluster in clusters if cluster.asked or not cluster.error]
        if self.as_json:
            print(json.dumps({"format": 1, "clusters": list(map(_document, known))}, indent=2))
        elif known:
            print("\n\n".join("\n".join(_lines(cluster, cluster.now)) for cluster in known))


def _code(clusters: list[_Cluster]) -> int:
    return max({WHOLE: 0, DEGRADED: 1}.get(cluster.verdict, NOT_SERVING) for cluster in clusters)


def _failures(clusters: list[_Cluster]) -> str:
    return "; ".join(f"{cluster.name}: {cluster.error}" for cluster in clusters if cluster.error)


def _count(cluster: _Cluster) -> str:
    how = "are known to serve" if cluster.verdict == NOT_KNOWN else "serve"
    return f"{len(cluster.serving)} of {cluster.size} members {how}"


def _headline(cluster: _Cluster) -> str:
    if not cluster.members:
        return f"{cluster.name}: {cluster.verdict}: no agent has published its status yet"
    text = f"{cluster.name}: {cluster.verdict}: {_count(cluster)}"
    if not cluster.serving:
        return text
    spare = count(cluster.survives, "more failure") if cluster.survives else "no more failures"
    text += f", and it survives {spare}"
    text += "".join(f"; {alarm} refuses writes" for alarm in cluster.alarms)
    text += f"; {cluster.protection.lack}" * bool(cluster.protection.lack)
    ages = [cluster.age(m) or 0.0 for m in cluster.serving if m.name not in cluster.asked]
    return text + (f" (as of {duration(max(ages))} ago)" if ages else "")


def _warnings(statuses: Sequence[Status], now: float) -> Iterator[str]:
    for status in statuses:
        if status.failure and status.failure not in status.sentence:
            yield f"{status.name}: {status.failure}"
        if status.paused:
            yield _PAUSED
        if status.backup_error:
            yield f"{status.name} cannot take a backup: {status.backup_error}"
        yield from (f"etcd's {alarm} alarm is on" for alarm in status.alarms)
        yield from (f"{key} is damaged" for key in status.damaged_backups)
    ends = min(filter(None, (status.certificates_expire for status in statuses)), default=None)
    if ends and ends - now < _RENEW_WITHIN:
        verb = "expires" if ends > now else "expired"
        yield f"a certificate or a CA {verb} at {display.moment(ends)}: run `pulumi up`"


def _pending(target: Target) -> Iterator[str]:
    try:
        orders, record = target.orders(), target.record()
    except CommandError:  # There is no store, or it is only on the machines.
        return
    except AgentError as error:
        yield f"the store cannot be read: {error}"
        return
    if orders.paused:
        yield _PAUSED
    if orders.restore and orders.restore.generation == (record.generation if record else 0):
        yield f"a restore ({orders.restore.source}) is ordered, and has not finished"


def _lines(cluster: _Cluster, now: float) -> Iterator[str]:
    yield _headline(cluster)
    if cluster.members:
        header = ("MEMBER", "ROLE", "VERSION", "REVISION", "SIZE", "IN USE", "AGE", "AGENT")
        yield display.table([header, *(_row(member, cluster) for member in cluster.members)])
    if backup := cluster.protection.last_backup:
        age = duration(max(0, now - backup.time))
        yield f"Last backup: {age} ago, revision {backup.revision}, {display.size(backup.size)}"
    else:
        yield "Last backup: none"
    for what, lag in (
        ("Shipped log", cluster.protection.log),
        ("Second store", cluster.protection.copy),
    ):
        if lag and lag.trouble:
            since = f" since {display.moment(lag.current)}" * bool(lag.current)
            yield f"{what}: not current{since}: {lag.trouble}"
        elif lag:
            yield f"{what}: {lag.seconds:.1f} s behind"
    if proof := cluster.proof:
        passed = f"{duration(max(0, now - proof.proved))} ago" if proof.proved else "not yet"
        last = "the last drill failed" if proof.failed else "no drill could be made"
        yield f"Restore proved: {passed}" + f"; {last}: {proof.reason}" * bool(proof.reason)
    if cluster.restored and now - cluster.restored.time < _RECENT_RESTORE:
        yield about_restore(cluster.restored)
    yield from (f"Warning: {warning}" for warning in cluster.warnings)


def _row(member: Status, cluster: _Cluster) -> tuple[str, ...]:
    role = "leader" if member.name == cluster.leader else "follower" if member.serving else "-"
    figures = (str(member.revision), display.size(member.db_size), display.size(member.db_in_use))
    shown = figures if member.db_size else ("-",) * 3
    age = cluster.age(member)
    heard = "live" if member.name in cluster.asked else "never" if age is None else duration(age)
    return (member.name, role, member.version or "-", *shown, heard, member.sentence)


def _document(cluster: _Cluster) -> dict[str, Any]:
    return {
        "name": cluster.name,
        "verdict": cluster.verdict,
        "size": cluster.size,
        "serving": len(cluster.serving),
        "survives": cluster.survives,
        "leader": cluster.leader,
        "members": [
            # As etcdctl prints it. Many JSON readers would round the number.
            {"id": f"{m.member_id:x}", "age": cluster.age(m), "live": m.name in cluster.asked}
            | {key: getattr(m, key) for key in _FIELDS.split()}
            for m in cluster.members
        ],
        "last_backup": cluster.protection.last_backup
        and backups.document(cluster.protection.last_backup),
        "restored": cluster.restored and asdict(cluster.restored),
        "log": cluster.protection.log and asdict(cluster.protection.log),
        "copy": cluster.protection.copy and asdict(cluster.protection.copy),
        "proof": cluster.proof and {key: getattr(cluster.proof, key) for key in _PROOF},
        "warnings": cluster.warnings,
    }
