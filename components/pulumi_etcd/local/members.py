"""The members' processes, as resources."""

from __future__ import annotations

import contextlib
import dataclasses
import socket
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pulumi
from pulumi import dynamic

from etcd_bootstrap.errors import AgentError, FormatError
from etcd_bootstrap.etcd.process import open_process
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import Boot, Settings
from etcd_bootstrap.formats.store_keys import FOUNDED, RECORD, SETTINGS, STATUSES
from etcd_bootstrap.host import files
from etcd_bootstrap.platforms.local import HOST, KEYS, PORTS
from pulumi_etcd.arguments import seed
from pulumi_etcd.arguments.spec import Spec
from pulumi_etcd.local import keeper, ownership
from pulumi_etcd.local.folder import Folder
from pulumi_etcd.resources.gate import Gate
from pulumi_etcd.resources.provider import Props, Provider, Resource, fail
from pulumi_etcd.store import binaries
from pulumi_etcd.userdata import bundle


class MembersProvider(Provider):
    def check(self, olds: Props, news: Props) -> dynamic.CheckResult:
        try:
            problem = _forbidden_move(olds, news) or _folder_in_use(olds, news) or _busy_port(news)
        except (AgentError, OSError) as error:
            problem = f"data_dir cannot be used: {error}"
        failures = [dynamic.CheckFailure("", f"{news['owner']}: {problem}.")] if problem else []
        return dynamic.CheckResult(news, failures)

    def diff(self, _id: str, _olds: Props, news: Props) -> dynamic.DiffResult:
        """Report a change if a member is down or the store lacks the agent.

        Otherwise Pulumi compares the inputs.
        """
        stored = (_folder(news).store.path / bundle.agent().key).exists()
        intact = stored and all(map(keeper.runs_as, _boots(news)))
        return dynamic.DiffResult(changes=None if intact else True, delete_before_replace=True)

    def apply(self, olds: Props, news: Props) -> Props:
        if not olds:
            # Members that still run here belong to a stack state that was lost, along with the CA
            # that they trust.
            _stop(_folder(news))
        elif (olds["folder"], olds["port"]) != (news["folder"], news["port"]):
            _stop(_folder(olds))
            _stop(_folder(news))
        return _converge(news, olds.get("starts", 0))

    def delete(self, _id: str, props: Props) -> None:
        if ownership.owning_stack(_folder(props)) in ("", props["stack"]):
            _stop(_folder(props))


def _folder(props: Props) -> Folder:
    return Folder(Path(props["folder"]))


def _boots(props: Props) -> list[Boot]:
    """Return a `Boot` for each declared member, and for each that has yet to leave.

    Those must keep running, because they count towards the quorum until they have left.
    """
    folder = _folder(props)
    declared = {f"{props['name']}-{index}" for index in range(int(props["size"]))}
    return [
        folder.boot(member, int(props["port"]) + PORTS * int(member.rpartition("-")[2]))
        for member in sorted(declared.union(folder.members()))
    ]


def _has_record(folder: Folder) -> bool:
    return (folder.store.path / RECORD).exists()


def _has_formed(folder: Folder) -> bool:
    """Return whether the cluster has ever formed.

    The record does not show that, since it exists already while the first members prepare.
    """
    return (folder.store.path / FOUNDED).exists()


def _forbidden_move(olds: Props, news: Props) -> str:
    """Return why `data_dir` or `base_port` may not change as asked, or ""."""
    folder = _folder(news)
    if olds and _has_record(old := _folder(olds)) and old.root.resolve() != folder.root.resolve():
        return (
            f"data_dir cannot change, because the cluster's data is in {old.root}. Put it back, or "
            f"run `pulumi destroy`, move that folder to {folder.root} and run `pulumi up`"
        )
    port = int((olds or news)["port"])
    if _has_record(folder) and (stored := folder.store.read(SETTINGS)):
        with contextlib.suppress(FormatError):  # This `up` rewrites unreadable settings.
            port = documents.load(Settings, stored.data).members[0].ports.client
    if _has_record(folder) and port != news["port"]:
        return (
            f"base_port cannot change, because the members in {folder.root} know each other by "
            f"their ports. Set it to {port}, or seed a second cluster from a backup"
        )
    return ""


def _folder_in_use(olds: Props, news: Props) -> str:
    """Return why the members that now run in the folder may not be stopped or replaced, or ""."""
    folder = _folder(news)
    user = ownership.running_for(folder)
    if user not in ("", news["stack"], olds.get("stack")):
        return f"{folder.root} is in use by {user}: set another data_dir"
    if user and not olds and _has_formed(folder):
        return (
            "replacing the members would stop them all at once. Give one a fresh start with "
            "`pulumi-etcd replace`, or stop them with `pulumi destroy`. "
            f"{ownership.override_advice(folder)}"
        )
    return ""


def _busy_port(props: Props) -> str:
    """Return which port a stopped member needs and cannot have, as a message, or ""."""
    for boot in _boots(props):
        home = Path(boot.home)
        first = int(boot.options["port"])
        if keeper.running(home) or keeper.held(home / "etcd.pid"):
            continue
        for port in range(first, first + PORTS):
            with socket.socket() as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                try:
                    probe.bind((HOST, port))
                except OSError:
                    return (
                        f"port {port}, which {boot.member} needs, is in use. Stop what listens on "
                        f"it (`lsof -i :{port}`), or give a new cluster another base_port"
                    )
    return ""


def _converge(props: Props, starts: float) -> dict[str, Any]:
    """Publish the settings and keys, start each agent that is down, and return the outputs."""
    folder, agent = _folder(props), bundle.agent()
    settings = dataclasses.replace(documents.load(Settings, props["settings"]), agent=agent.sha256)
    published = documents.dump(settings)
    if problem := _busy_port(props):
        fail(f"{props['owner']}: {problem}.")
    try:
        folder.make()
        folder.owner_file.write_text(props["stack"])
        binaries.provide(settings.etcd.version, folder.binaries)
        if props["seed"] and not _has_formed(folder):
            given, digest, auth_off = props["seed"]
            folder.store.upload(settings.recovery.seed, seed.content(Path(given), digest, auth_off))
        folder.store.write(agent.key, agent.data)
        boots = _boots(props)
        for boot in boots:
            Path(boot.home).mkdir(mode=0o700, exist_ok=True)
            # A member that is leaving is no longer issued keys, so it borrows the first member's.
            # Those fit, since all members have the same address.
            keys = props["keys"].get(boot.member) or props["keys"][boots[0].member]
            files.write(Path(boot.home, KEYS), keys.encode())
        folder.store.write(SETTINGS, published)
        down = [boot for boot in boots if not keeper.runs_as(boot)]
        for boot in down:
            keeper.stop(Path(boot.home))
            # The gate must not mistake a status from before a reboot for a current one.
            folder.store.delete(f"{STATUSES}{boot.member}.json")
            keeper.start(boot, agent.data)
    except (AgentError, OSError, ValueError) as error:
        fail(f"{props['owner']}: the members cannot be started: {error}")
    kept = {key: props[key] for key in ("folder", "port", "stack")}
    return {**kept, "published": published.decode(), "starts": starts + len(down)}


def _stop(folder: Folder, members: list[str] | None = None) -> None:
    """Stop the agents and then the etcd processes of `members`, or of all in the folder."""
    started = [m for m in members or folder.members() if folder.home(m).exists()]
    for member in started:
        keeper.stop(folder.home(member))
    with ThreadPoolExecutor(len(started) or 1) as pool:
        list(pool.map(lambda member: open_process(folder.boot(member, 0)).stop(), started))


class Members(Resource):
    """Publishes the settings and keys, and keeps an agent running for each member.

    Deleting it stops the processes and keeps the files.
    """

    published: pulumi.Output[str]
    """The settings, with the digest of the agent that was published beside them."""
    starts: pulumi.Output[float]
    """Rises whenever an agent is started."""

    def __init__(
        self,
        spec: Spec,
        folder: Folder,
        base_port: int,
        settings: pulumi.Input[str],
        keys: Mapping[str, pulumi.Input[str]],
        opts: pulumi.ResourceOptions,
    ) -> None:
        origin = spec.plain_seed
        inputs = {
            "name": spec.name,
            "owner": spec.owner,
            "stack": ownership.this_stack(),
            "folder": str(folder.root),
            "port": base_port,
            "size": spec.size,
            "settings": settings,
            "keys": pulumi.Output.secret(keys),
            "agent": bundle.agent().sha256,
            "seed": [str(origin.given), origin.digest, origin.auth_off] if origin else "",
            "published": None,
            "starts": None,
        }
        super().__init__(MembersProvider(), f"{spec.name}-members", inputs, opts)


class RetirementProvider(Provider):
    def apply(self, olds: Props, news: Props) -> Props:
        folder = _folder(news)
        # If there are no voters, the gate did not wait, so no member is known to have left.
        if news["voters"]:
            for member in set(folder.members()) - {*news["voters"], *news["declared"]}:
                _stop(folder, [member])
                folder.store.delete(f"{STATUSES}{member}.json")
                folder.retire(member)
        return dict(news)


class Retirement(Resource):
    """Stops the members that the gate saw leave, and sets their files aside."""

    def __init__(
        self, spec: Spec, folder: Folder, gate: Gate, opts: pulumi.ResourceOptions
    ) -> None:
        inputs = {
            "name": spec.name,
            "folder": str(folder.root),
            "declared": list(spec.member_names),
            "voters": gate.members.apply(lambda voters: [voter["name"] for voter in voters or ()]),
            "serial": gate.serial,
        }
        super().__init__(RetirementProvider(), f"{spec.name}-retirement", inputs, opts)
