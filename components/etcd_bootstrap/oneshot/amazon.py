"""The `aws` command's own part: its credentials, and registration."""

from __future__ import annotations

import configparser
import functools
import logging
import os
from collections.abc import Callable, Sequence

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats.machine import Machine
from etcd_bootstrap.net.aws import Rejected, Session
from etcd_bootstrap.net.dns_message import canonical
from etcd_bootstrap.net.sigv4 import Credentials
from etcd_bootstrap.oneshot.flags import Flags
from etcd_bootstrap.platforms.aws import registration
from etcd_bootstrap.platforms.aws.group import Group
from etcd_bootstrap.platforms.aws.metadata import Metadata, Role

Register = Callable[[Sequence[Machine]], None]

_TTL = 300
_log = logging.getLogger(__name__)


class Amazon:
    """The `aws` command's access to AWS. No call is made until its result is needed."""

    def __init__(self) -> None:
        self.metadata = Metadata(tokenless=True)

    @functools.cached_property
    def session(self) -> Session:
        region = self.metadata.get("placement/region")
        fixed = _configured_credentials()
        role = Role(self.metadata)
        return Session(region, (lambda: fixed) if fixed else role.credentials, role.forget)

    @functools.cached_property
    def group(self) -> Group:
        return Group(self.session, self.metadata)

    def registrar(self, flags: Flags) -> Register | None:
        """Return the function that registers the machines, or None if the flags ask for none.

        The zone or target group is looked up now, so that a wrong one fails before any member
        changes.
        """
        provider = flags.get("registration-provider")
        if provider == "dns":
            zone = flags["r53-zone-id"]
            domain = registration.zone_domain(self.session, zone)
            name = canonical(f"{flags['dns-hostname']}.{domain}")
            return functools.partial(self._set_record, zone, name)
        if provider == "lb":
            name = flags["lb-target-group-name"]
            arn, kind, port = registration.target_group(self.session, name)
            if kind != "ip" and (kind, flags["instance-lookup-method"]) != ("instance", "asg"):
                raise PlatformError(
                    f"the target group {name} is of type {kind}: use one of type ip"
                )
            return functools.partial(self._set_targets, arn, kind, port)
        return None

    def _set_record(self, zone: str, name: str, machines: Sequence[Machine]) -> None:
        addresses = sorted(machine.address for machine in machines)
        registration.set_record(self.session, zone, name, addresses, _TTL)
        _log.info("%s now has the addresses %s", name, ", ".join(addresses))

    def _set_targets(self, arn: str, kind: str, port: int, machines: Sequence[Machine]) -> None:
        keys = sorted(machine.address if kind == "ip" else machine.id for machine in machines)
        registration.change(self.session, "RegisterTargets", arn, [(key, port) for key in keys])
        _log.info("registered %s in the target group", ", ".join(keys))
        try:
            registered = registration.targets(self.session, arn)
            stale = [target for target in registered if target[0] not in keys]
            registration.change(self.session, "DeregisterTargets", arn, stale)
        except Rejected as error:
            if not error.denied:
                raise
            _log.warning(
                "warning: old targets stay in the target group: to deregister them, allow "
                "elasticloadbalancing:DescribeTargetHealth and DeregisterTargets"
            )


def _configured_credentials() -> Credentials | None:
    """Return the credentials in the environment or the shared file, or None.

    AWS's SDKs also try those before the instance's role.
    """
    names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
    values = [os.environ.get(name.upper(), "") for name in names]
    if not all(values[:2]):
        path = os.environ.get("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials"
        profile = os.environ.get("AWS_PROFILE") or "default"
        shared = configparser.RawConfigParser(strict=False)
        try:
            shared.read(os.path.expanduser(path))
        except (configparser.Error, ValueError):
            raise PlatformError(f"{path} is not a valid credentials file") from None
        values = [shared.get(profile, name, fallback="") for name in names]
    return Credentials(*values) if all(values[:2]) else None
