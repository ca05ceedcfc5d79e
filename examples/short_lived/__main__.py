"""Gives a cluster the short-lived certificates that your own issuer leaves in a folder.

    sh issue.sh certificates          # Stands for Vault, step-ca or cert-manager.
    pulumi config set certificates certificates

Run the issuer and then `pulumi up` on a schedule, well within the certificates' lifetime. Members
take the new ones with no restart. The stack never sees the CA's key.
"""

from pathlib import Path

import pulumi

from pulumi_etcd import local
from pulumi_etcd.arguments.tls import PairArgs

config = pulumi.Config()
folder = Path(config.require("certificates"))
clients = config.get_object("clients") or ["app"]


def issued(name: str) -> PairArgs:
    key = pulumi.Output.secret((folder / f"{name}.key").read_text())
    return {"cert": (folder / f"{name}.pem").read_text(), "key": key}


names = ["server", "peer", "admin", *(f"client-{client}" for client in clients)]
cluster = local.EtcdCluster(
    "main",
    {
        "base_port": config.get_int("base_port") or 2379,
        "clients": clients,
        "tls": {
            "ca": [{"name": "issuer", "cert": (folder / "ca.pem").read_text()}],
            # One CA signs for peers and clients, so only this name tells them apart.
            "peer_name": "main-peer",
            "issued": {name: issued(name) for name in names},
        },
    },
)
for name, output in cluster.outputs.items():
    pulumi.export(name, output)
