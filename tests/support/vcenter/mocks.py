"""vSphere's and pulumi-tls's answers, for `tests.support.declarations.declare`."""

import pulumi

from tests.support.pki import Authority

AUTHORITY = Authority("ca")
LEAF = AUTHORITY.issue("leaf", ["leaf"])
LOGIN = {
    "vsphere:vsphereServer": "vcenter.test",
    "vsphere:user": "pulumi@vsphere.local",
    "vsphere:password": "pulumis-password",
}


class Provider(pulumi.runtime.Mocks):
    def new_resource(self, args):
        kind, name = args.typ.rpartition(":")[2], args.name
        made = {
            "LocallySignedCert": {"certPem": LEAF.cert},
            "PrivateKey": {"privateKeyPem": LEAF.key},
            "SelfSignedCert": {"certPem": AUTHORITY.cert},
            "VirtualMachine": {"defaultIpAddress": f"10.9.0.1{name[-1]}"},
        }
        identity = f"uuid-of-{name}:folder/{name}.vmdk" if kind == "DataDisk" else f"id-of-{name}"
        return identity, {**args.inputs, **made.get(kind, {})}

    def call(self, args):
        name = args.args["name"]
        disk = {"size": 8, "thinProvisioned": True, "eagerlyScrub": False}
        return {
            "id": f"id-of-{name}",
            "name": name,
            "vappTransports": [],
            "resourcePoolId": "root-pool",
            "guestId": "ubuntu64Guest",
            "disks": [disk] * (2 if name == "two-disks" else 1),
        }
