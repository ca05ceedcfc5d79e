"""What is given to a running VM through guestinfo: its secrets, and the cluster's settings."""

from __future__ import annotations

from collections.abc import Sequence

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7
from pulumi import dynamic

from etcd_bootstrap.formats import documents
from etcd_bootstrap.formats.settings import Settings
from etcd_bootstrap.platforms.self_hosted import Secrets
from etcd_bootstrap.platforms.vsphere import guestinfo
from etcd_bootstrap.platforms.vsphere.sealed import Sealed
from etcd_bootstrap.platforms.vsphere.soap import Login
from pulumi_etcd.resources.provider import Props, Provider, Resource, fail
from pulumi_etcd.vsphere import timeouts
from pulumi_etcd.vsphere.vcenter import VCenter, Vm


def _seal(sealed: Sealed, recipient: bytes) -> bytes:
    """Encrypt the document to `recipient`, the PEM certificate that a guest has published."""
    builder = pkcs7.PKCS7EnvelopeBuilder().set_data(documents.dump(sealed))
    builder = builder.add_recipient(x509.load_pem_x509_certificate(recipient))
    return builder.encrypt(Encoding.DER, [pkcs7.PKCS7Options.Binary])


def published(vms: Sequence[Vm]) -> Vm | None:
    """Return the first VM that holds the settings now in force, or None if none does."""
    return next((vm for vm in vms if vm.read(guestinfo.SETTINGS)), None)


class DeliveryProvider(Provider):
    def read(self, id_: str, props: Props) -> dynamic.ReadResult:
        """Report the delivery as gone if its VM lost it, or has a new key that cannot open it."""

        def is_held(vcenter: VCenter) -> bool:
            return all(
                vm.read(guestinfo.SEALED)
                and vm.read(guestinfo.RECIPIENT).decode() in ("", props["recipient"])
                for vm in vcenter.vms()
                if vm.config.uuid == props["vm"]
            )

        return dynamic.ReadResult(id_ if timeouts.once(props, is_held) else "", props)

    def apply(self, olds: Props, news: Props) -> Props:
        # A VM that is off publishes no certificate. Use the one from its last delivery, so that it
        # does not hold up a renewal for the others.
        last_recipient = olds["recipient"] if olds.get("vm") == news["vm"] else ""

        def deliver(vcenter: VCenter) -> str:
            vms = vcenter.vms()
            vm = next((vm for vm in vms if vm.config.uuid == news["vm"]), None)
            if vm is None:
                raise timeouts.NotYet(
                    f"the VM of {news['member']} is not in the cluster's folder: move it back, or "
                    "run `pulumi up --refresh` if it was deleted"
                )
            recipient: str = vm.read(guestinfo.RECIPIENT).decode() or last_recipient
            if not recipient and (failure := vm.read(guestinfo.BOOT).decode(errors="replace")):
                fail(f"{news['owner']}: {vm.name}: {failure.strip()}. Fix the template.")
            if not recipient:
                raise timeouts.NotYet(
                    f"the agent of {vm.name} has not started, and the VM's console says why. The "
                    "template needs cloud-init (25.1 or later if it has vApp options), "
                    "open-vm-tools, openssl and Python 3.9 or later"
                )
            account = documents.load(Login, news["discovery"]) if news["discovery"] else None
            sealed = Sealed(
                documents.load(Secrets, news["secrets"]), vm.config.instanceUuid, account
            )
            entries = {guestinfo.SEALED: _seal(sealed, recipient.encode())}
            # A new VM gets the settings now in force. New settings are published only when every VM
            # is back, or the agents would start restarting members while a VM is down.
            source = published([vm, *vms])
            if source:
                entries |= {
                    key: source.read(key) for key in (guestinfo.SETTINGS, guestinfo.RETIRED)
                }
            vm.write(entries)
            return recipient

        return {**news, "recipient": timeouts.until(news, deliver)}


class Delivery(Resource):
    """One VM's secrets, encrypted to a key pair that its guest has made."""


class PublicationProvider(Provider):
    def read(self, id_: str, props: Props) -> dynamic.ReadResult:
        def differ(vcenter: VCenter) -> bool:
            wanted = props["settings"].encode()
            return any(vm.read(guestinfo.SETTINGS) != wanted for vm in vcenter.vms())

        return dynamic.ReadResult(id_, {**props, "drifted": timeouts.once(props, differ)})

    def diff(self, _id: str, olds: Props, news: Props) -> dynamic.DiffResult:
        changed = any(olds.get(key) != value for key, value in news.items())
        return dynamic.DiffResult(changes=changed or olds.get("drifted", False))

    def apply(self, olds: Props, news: Props) -> Props:
        # Tell the agents which disks have been replaced. By now the VM that had such a disk is
        # destroyed, and nothing will attach the disk again.
        before, after = storage_ids(olds.get("settings")), storage_ids(news["settings"])
        replaced = [old for member, old in before.items() if after.get(member, old) != old]
        retired = [*olds.get("retired", ()), *replaced]
        entries = {
            guestinfo.SETTINGS: news["settings"].encode(),
            guestinfo.RETIRED: " ".join(retired).encode(),
        }

        def publish(vcenter: VCenter) -> None:
            # Members that are leaving need the new settings too, or they would ask to join again.
            for vm in vcenter.vms():
                vm.write(entries)

        timeouts.until({**news, "timeout": min(news["timeout"], 120)}, publish)
        return {**news, "retired": retired}


def storage_ids(settings: str | bytes | None) -> dict[str, str]:
    """Return each member's storage ID, as a settings document declares it."""
    members = documents.load(Settings, settings).members if settings else ()
    return {member.name: member.storage_id for member in members}


class Publication(Resource):
    """The settings, on every VM of the cluster."""
