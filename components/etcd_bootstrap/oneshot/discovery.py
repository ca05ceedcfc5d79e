"""Lists each provider's machines with the agent's own code, named and addressed as sky-uk does."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Callable, Collection, Sequence

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats.machine import Existence, Machine, Phase, url
from etcd_bootstrap.net.dns import Resolver
from etcd_bootstrap.net.dns_message import canonical
from etcd_bootstrap.oneshot.amazon import Amazon
from etcd_bootstrap.oneshot.flags import Flags
from etcd_bootstrap.oneshot.survey import Listing
from etcd_bootstrap.platforms import srv
from etcd_bootstrap.platforms.aws import instances
from etcd_bootstrap.platforms.gcp.compute import Compute
from etcd_bootstrap.platforms.gcp.metadata import ADDRESS
from etcd_bootstrap.platforms.gcp.metadata import Metadata as GcpMetadata
from etcd_bootstrap.platforms.vsphere.discovery import tagged
from etcd_bootstrap.platforms.vsphere.soap import Login, Session


class Discovery:
    """Lists the machines as the flags say. Constructing it checks them, with no network call."""

    def __init__(self, flags: Flags, amazon: Amazon, stack: contextlib.ExitStack) -> None:
        self._flags, self._amazon, self._stack = flags, amazon, stack
        listers = {"srv": self._srv, "labels": self._labels, "tags": self._tags}
        method = flags["instance-lookup-method"]
        self._list = listers[method]() if method in listers else self._asg

    def listing(self) -> Listing:
        found = self._list()
        size = self._flags["expected-size"]
        return dataclasses.replace(found, size=int(size)) if size else found

    def look_up(self, names: Collection[str]) -> dict[str, Existence]:
        """Return whether each member's machine exists.

        This works only in an Auto Scaling group, where a member's name is its instance's ID.
        """
        if self._flags["instance-lookup-method"] != "asg":
            return {}
        return instances.look_up(self._amazon.session, [n for n in names if n.startswith("i-")])

    def _asg(self) -> Listing:
        group, own_id = self._amazon.group, self._amazon.metadata.instance_id
        roster = group.roster()
        machines = _by_address(group.machines(roster))
        return Listing(_find_own(own_id, machines), machines, roster.capacity)

    def _srv(self) -> Callable[[], Listing]:
        name = f"_{self._flags['srv-service']}._tcp.{self._flags['srv-domain-name']}"
        canonical(name)  # Raises if it is not a DNS name.
        resolver = Resolver.system()

        def listing() -> Listing:
            machines = tuple(srv.machines(name, resolver))
            return Listing(self._self_among(machines), machines, len(machines))

        return listing

    def _self_among(self, machines: Sequence[Machine]) -> Machine:
        try:
            return srv.find_self(machines)
        except PlatformError as error:
            # A container with a network of its own does not have the machine's address.
            with contextlib.suppress(PlatformError):
                return srv.find_self(machines, self._own_addresses(machines))
            raise error

    def _own_addresses(self, machines: Sequence[Machine]) -> list[str]:
        if self._flags["provider"] == "aws":
            return [self._amazon.metadata.get("local-ipv4")]
        if self._flags["provider"] == "gcp":
            return [GcpMetadata().get(ADDRESS)]
        return [machine.address for machine in machines if machine.name == self._flags["vm-name"]]

    def _labels(self) -> Callable[[], Listing]:
        metadata = GcpMetadata()
        compute = Compute(self._flags["project-id"], metadata.token)
        labels = {name: self._flags[name] for name in ("environment", "role")}
        return lambda: _powered_on(metadata.get("name"), compute.machines(labels))

    def _tags(self) -> Callable[[], Listing]:
        flags = self._flags
        login = Login(
            url(flags["vsphere-host"], int(flags["vsphere-port"])).removeprefix("https://"),
            flags["vsphere-username"],
            os.environ["VSPHERE_PASSWORD"],
            insecure=bool(flags["insecure-skip-verify"]),
        )
        session = Session(login, int(flags["max-api-attempts"]))
        self._stack.callback(session.close)
        return lambda: _powered_on(
            flags["vm-name"], tagged(session, flags["environment"], flags["role"])
        )


def _by_address(machines: Sequence[Machine]) -> tuple[Machine, ...]:
    return tuple(dataclasses.replace(machine, host=machine.address) for machine in machines)


def _powered_on(own_name: str, machines: Sequence[Machine]) -> Listing:
    on = _by_address([machine for machine in machines if machine.phase is not Phase.STOPPED])
    off = tuple(machine.name for machine in machines if machine.phase is Phase.STOPPED)
    return Listing(_find_own(own_name, on), on, powered_off=off)


def _find_own(name: str, machines: Sequence[Machine]) -> Machine:
    found = [machine for machine in machines if machine.name == name]
    if len(found) != 1:
        listed = ", ".join(machine.name for machine in machines) or "nothing"
        raise PlatformError(f"discovery must list this machine, {name}, once; it lists {listed}")
    if not found[0].address:
        raise PlatformError(f"this machine, {name}, has no address yet")
    return found[0]
