"""What decides whether a project can have machines: its APIs, quotas, types and keys."""

from __future__ import annotations

from tests.support.gcp.world import PROJECT, REGION, handles

KEY = f"projects/{PROJECT}/locations/{REGION}/keyRings/ring/cryptoKeys/etcd"
_AGENTS = ("compute-system", "gs-project-accounts", "gcp-sa-secretmanager")


def add_key(world, users=_AGENTS):
    world.put(KEY, {"name": KEY, "primary": {"state": "ENABLED"}})
    members = [f"serviceAccount:service-1234@{at}.iam.gserviceaccount.com" for at in users]
    binding = {"role": "roles/cloudkms.cryptoKeyEncrypterDecrypter", "members": members}
    world.policies[KEY] = {"bindings": [binding]}


def obstacle(world, template):
    """Why a group cannot make one more instance, as its error."""
    if _used(world) + _cores(template["machineType"]) > world.cpus:
        message = f"Quota 'N2_CPUS' exceeded. Limit: {world.cpus} in region {REGION}."
        return {"code": "QUOTA_EXCEEDED", "message": message}
    key = next(iter(template["disks"]), {}).get("diskEncryptionKey", {}).get("kmsKeyName")
    if key and _AGENTS[0] not in repr(world.policies.get(key)):
        message = f"Permission 'cloudkms.cryptoKeyVersions.useToEncrypt' denied on resource '{key}'"
        return {"code": "KMS_PERMISSION_DENIED", "message": message}
    return None


def _cores(machine_type):
    count = machine_type.rpartition("-")[2]
    return int(count) if count.isdigit() else 2


def _used(world):
    return sum(_cores(one.get("machineType", "")) for one in world.all("instances").values())


@handles("compute.regions.get")
def _region(world, call):
    quotas = [(m, world.cpus, _used(world)) for m in ("CPUS", "N2_CPUS")]
    quotas += [("INSTANCES", 24, len(world.all("instances"))), ("SSD_TOTAL_GB", 500, 0)]
    return {"quotas": [dict(zip(("metric", "limit", "usage"), one)) for one in quotas]}


@handles("compute.machineTypes.get")
def _machine_type(world, call):
    return {"guestCpus": _cores(call.arguments["machineType"])}


@handles("compute.routers.list")
def _routers(world, call):
    return {"kind": "compute#routerList"}


@handles("serviceusage.services.get")
def _service(world, call):
    off = call.path.rpartition("/")[2] in world.disabled_services
    return {"state": "DISABLED" if off else "ENABLED"}


@handles("cloudkms.projects.locations.keyRings.cryptoKeys.get")
def _key(world, call):
    return world.get(call.path)


@handles("cloudresourcemanager.projects.get")
def _project(world, call):
    return {"projectId": PROJECT, "projectNumber": "1234"}
