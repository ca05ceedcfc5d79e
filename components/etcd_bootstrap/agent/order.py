"""`etcd-bootstrap order`: give the agents an order from any one machine.

This is the way for a cluster with no store. With one, `pulumi-etcd` does the same from outside.
On AWS and GCP a machine may not write orders, so this needs an operator's credentials in its
environment: AWS_ACCESS_KEY_ID with the rest of that set, or GOOGLE_OAUTH_ACCESS_TOKEN.
"""

from __future__ import annotations

import argparse
import os
import sys
import time
from dataclasses import replace
from pathlib import Path

from etcd_bootstrap.agent.data_dir import DataDir
from etcd_bootstrap.errors import AgentError, FormatError, NewerFormat
from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.orders import NEWEST, NOTHING, Orders, ReplaceOrder, RestoreOrder
from etcd_bootstrap.formats.settings import BOOT_FILE, Boot
from etcd_bootstrap.formats.store_keys import ORDERS
from etcd_bootstrap.host import files
from etcd_bootstrap.host.command_line import StrictParser
from etcd_bootstrap.net import aws, gcp, sigv4
from etcd_bootstrap.platforms.base import connect
from etcd_bootstrap.stores import history
from etcd_bootstrap.stores.base import Store, Stored
from etcd_bootstrap.stores.gcs import GcsStore
from etcd_bootstrap.stores.s3 import S3Store

_CREDENTIAL_VARIABLES = {
    "aws": ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    "gcp": ("GOOGLE_OAUTH_ACCESS_TOKEN",),
}


def main(argv: list[str]) -> int:
    arguments = _parser().parse_args(argv)
    try:
        boot = documents.load(Boot, arguments.boot.read_bytes())
        store, path = _as_operator(boot) or connect(boot).store, Path(boot.home) / ORDERS
        stored = store.read(ORDERS) if store else None
        # The store's orders may be outdated or malformed. The agent's copy is then the newer one.
        copies = stored.data if stored else b"", path.read_bytes() if path.exists() else b""
        orders = max(map(_orders_or_blank, copies), key=lambda copy: copy.serial)
        # With no store, agents pass the orders to each other and keep the highest serial. This
        # machine's copy may be behind, so the serial is then at least the time of day.
        orders = replace(orders, serial=max(orders.serial + 1, 0 if store else int(time.time())))
        data = documents.dump(_amended(orders, arguments, boot))
        if store:
            _write_orders(store, data, stored, boot)
            history.add_order(
                store, orders.serial, f"`{' '.join(argv[argv.index(arguments.order) :])}`"
            )
        else:
            files.write(path, data)
    except (AgentError, OSError) as error:
        print(f"etcd-bootstrap: {error}", file=sys.stderr)
        return 1
    print("Ordered. Each agent's log says what it does about it.")
    return 0


def _orders_or_blank(data: bytes) -> Orders:
    try:
        return documents.load(Orders, data)
    except NewerFormat:
        raise
    except FormatError:
        return Orders()


def _as_operator(boot: Boot) -> Store | None:
    """Return the store, opened with an operator's credentials, if the environment has them."""
    given = [os.environ.get(name, "") for name in _CREDENTIAL_VARIABLES.get(boot.platform, ())]
    if not (boot.store and given and given[0]):
        return None
    if boot.platform == "gcp":
        return GcsStore(boot.store, lambda _: given[0])
    return S3Store(boot.store, lambda: sigv4.Credentials(*given))


def _write_orders(store: Store, data: bytes, stored: Stored | None, boot: Boot) -> None:
    try:
        store.swap(ORDERS, data, stored.version if stored else None)
    except (aws.Rejected, gcp.Rejected) as error:
        denied = error.denied if isinstance(error, aws.Rejected) else error.status == 403
        if not denied or boot.platform not in _CREDENTIAL_VARIABLES or _as_operator(boot):
            raise
        raise AgentError(
            "a member's credentials may not give orders. Give this one with `pulumi-etcd --store "
            f"'{boot.store}'` as an operator, or run this again with an operator's "
            f"{', '.join(_CREDENTIAL_VARIABLES[boot.platform])} in the environment"
        ) from None


def _parser() -> argparse.ArgumentParser:
    parser = StrictParser("etcd-bootstrap order", description=__doc__)
    parser.add_argument("--boot", type=Path, default=Path(BOOT_FILE), help="default: %(default)s")
    orders = parser.add_subparsers(dest="order", required=True)
    orders.add_parser("pause", help="stop all the agents' actions; etcd keeps running")
    orders.add_parser("resume", help="end a pause, and let a halted roll try again")
    orders.add_parser("replace", help="retire one member").add_argument("member")
    restore = orders.add_parser("restore", help="restart the cluster from the newest good data")
    restore.add_argument("--yes", action="store_true", help="accept that later writes are lost")
    restore.add_argument("--empty", action="store_true", help="start again with no data")
    restore.add_argument(
        "--gone",
        action="append",
        default=[],
        metavar="MEMBER",
        help="a member that does not answer, and that you know will never run again",
    )
    return parser


def _amended(orders: Orders, arguments: argparse.Namespace, boot: Boot) -> Orders:
    if arguments.order in ("pause", "resume"):
        return replace(orders, paused=arguments.order == "pause")
    record = DataDir(Path(boot.disk)).record()
    members = {member.name: member for member in (record.members if record else ())}
    for name in [arguments.member] if arguments.order == "replace" else arguments.gone:
        if name not in members:
            raise AgentError(
                f"there is no member {name}: choose from {', '.join(members) or 'none'}"
            )
    if arguments.order == "replace":
        member = members[arguments.member]
        return replace(
            orders, replace=ReplaceOrder(member.name, member.member_id, member.machine.id)
        )
    if not arguments.yes:
        raise AgentError("a restore stops the cluster and may lose writes: add --yes to go ahead")
    order = RestoreOrder(
        record.generation if record else 0,
        NOTHING if arguments.empty else NEWEST,
        force=bool(arguments.gone),
        gone=tuple(arguments.gone),
    )
    return replace(orders, restore=order)
