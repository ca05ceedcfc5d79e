"""What `pulumi-etcd doctor` asks of a GCP project."""

from __future__ import annotations

from collections import Counter
from typing import Any

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.net.gcp import Json, Rejected
from pulumi_etcd.cluster.examination import Facts, Problem, Unchecked, known
from pulumi_etcd.gcp.calls import api
from pulumi_etcd.store.google_credentials import access_token

_SERVICES = ("compute", "storage", "secretmanager", "iam", "cloudresourcemanager")
_DISK_QUOTAS = {
    "pd-ssd": "SSD_TOTAL_GB",
    "pd-balanced": "SSD_TOTAL_GB",
    "pd-standard": "DISKS_TOTAL_GB",
}
_KEY_USERS = ("roles/cloudkms.cryptoKeyEncrypterDecrypter", "roles/cloudkms.cryptoOperator")
_AGENTS = {
    "Compute Engine": "compute-system",
    "Cloud Storage": "gs-project-accounts",
    "Secret Manager": "gcp-sa-secretmanager",
}


def _compute(facts: Facts, path: str) -> Json:
    return api("compute", facts).call("GET", f"compute/v1/{path}")


def _home(facts: Facts) -> str:
    return f"projects/{known(facts, 'project')[0]}"


def _credentials(facts: Facts) -> str:
    try:
        access_token(facts, False)
    except PlatformError as error:
        raise Problem(str(error)) from None
    return f"there is a token for {_home(facts)}"


def _apis(facts: Facts) -> str:
    usage, disabled = api("serviceusage", facts), []
    needed = [*_SERVICES, *["dns"] * facts["dns"], *["cloudkms"] * facts["has_key"]]
    for name in (f"{service}.googleapis.com" for service in needed):
        found = usage.call("GET", f"v1/{_home(facts)}/services/{name}", {"fields": "state"})
        disabled += [name] * (found.get("state") != "ENABLED")
    if disabled:
        raise Problem(f"some are off: run `gcloud services enable {' '.join(disabled)}`")
    return f"{', '.join(needed)} are on"


def _type_in(facts: Facts, zone: str) -> Json | None:
    try:
        return _compute(facts, f"{_home(facts)}/zones/{zone}/machineTypes/{facts['machine_type']}")
    except Rejected as refusal:
        if refusal.status != 404:
            raise
        return None


def _machine_type(facts: Facts) -> str:
    wanted, (zones,) = facts["machine_type"], known(facts, "zones")
    if lacking := [zone for zone in zones if _type_in(facts, zone) is None]:
        raise Problem(f"{wanted} is not offered in {', '.join(lacking)}: change it, or zones")
    return f"{wanted} is offered in {', '.join(zones)}"


def _quotas(facts: Facts) -> str:
    region, zones = known(facts, "region", "zones")
    home, size = f"{_home(facts)}/regions/{region}", facts["size"]
    if facts["cluster_id"]:
        try:
            group = _compute(facts, f"{home}/instanceGroupManagers/{facts['cluster_id']}")
            listed = f"compute/v1/{home}/instanceGroupManagers/{group['name']}/listManagedInstances"
            made = api("compute", facts).call("POST", listed).get("managedInstances", ())
            size = max(0, size - sum("id" in one for one in made))
        except Rejected as refusal:
            if refusal.status != 404:
                raise
    kind = _type_in(facts, zones[0])
    if kind is None:
        raise Unchecked("the machine type is not known")
    free = {q["metric"]: q["limit"] - q["usage"] for q in _compute(facts, home)["quotas"]}
    series = facts["machine_type"].partition("-")[0].upper()
    cpus = "CPUS" if series in ("E2", "N1") else f"{series}_CPUS"
    needs = Counter({"INSTANCES": size, cpus: size * kind["guestCpus"]})
    for disk_type, gibibytes in facts["disks"]:
        needs[_DISK_QUOTAS.get(disk_type, disk_type)] += size * gibibytes
    for metric, needed in needs.items():
        if needed > free.get(metric, needed):
            raise Problem(
                f"the cluster needs {needed} of {metric} in {region}, and {free[metric]:g} are "
                "free: raise that quota"
            )
    if unlisted := ", ".join(sorted(needs.keys() - free.keys())):
        raise Unchecked(f"{region} lists no quota for {unlisted}; the others have room")
    return f"{region} has room in {', '.join(needs)}"


def _routes(facts: Facts) -> str:
    if facts["own_network"]:
        return "the cluster's own subnetwork has Private Google Access"
    (path,) = known(facts, "subnetwork")
    subnetwork, region = _compute(facts, path), path.partition("/subnetworks/")[0]
    if subnetwork.get("privateIpGoogleAccess"):
        return "the subnetwork has Private Google Access"
    for router in _compute(facts, f"{region}/routers").get("items", ()):
        for nat in router.get("nats", ()) if router["network"] == subnetwork["network"] else ():
            named = any(one["name"].endswith(path) for one in nat.get("subnetworks", ()))
            if named or nat["sourceSubnetworkIpRangesToNat"].startswith("ALL_"):
                return f"the subnetwork has the Cloud NAT {nat['name']}"
    raise Problem(
        f"{subnetwork['name']} has no route to Google's APIs: turn on its Private Google Access, "
        "or add a Cloud NAT"
    )


def _disk_key(facts: Facts) -> str:
    if not facts["has_key"]:
        return "Google's own"
    (key,) = known(facts, "kms_key")
    kms, projects = api("cloudkms", facts), api("cloudresourcemanager", facts)
    state = kms.call("GET", f"v1/{key}").get("primary", {}).get("state", "without a version")
    if state != "ENABLED":
        raise Problem(f"{key} is {state}: enable it")
    number = projects.call("GET", f"v1/{_home(facts)}")["projectNumber"]
    lacking = {
        name: f"service-{number}@{at}.iam.gserviceaccount.com" for name, at in _AGENTS.items()
    }
    ring, project = key.partition("/cryptoKeys/")[0], key.partition("/locations/")[0]
    for service, verb, storage_id in (
        (kms, "GET", key),
        (kms, "GET", ring),
        (projects, "POST", project),
    ):
        users = _users(service.call(verb, f"v1/{storage_id}:getIamPolicy"))
        lacking = {
            name: one for name, one in lacking.items() if f"serviceAccount:{one}" not in users
        }
        if not lacking:
            return f"the service agents can use {key}"
    raise Problem(
        f"{', '.join(lacking)} may not use {key}: grant {_KEY_USERS[0]} on it to "
        f"{', '.join(lacking.values())}"
    )


def _users(policy: Any) -> set[str]:
    bindings = (one for one in policy.get("bindings", ()) if one["role"] in _KEY_USERS)
    return {member for binding in bindings for member in binding["members"]}


CHECKS = {
    "credentials": _credentials,
    "APIs": _apis,
    "machine type": _machine_type,
    "quotas": _quotas,
    "routes": _routes,
    "disk key": _disk_key,
}
