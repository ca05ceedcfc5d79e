"""Regional managed instance groups."""

from __future__ import annotations

from tests.support.gcp import compute, project
from tests.support.gcp.compute import HOME, LINK, path_of
from tests.support.gcp.world import Refusal, handles

_METHODS = "compute.regionInstanceGroupManagers"


def converge(world):
    """Give every group its size, and make the instances that it lacks."""
    for path, group in world.all("instanceGroupManagers").items():
        places = world.managed.setdefault(path, {})
        while len(places) > group.get("targetSize", 0):
            # The oldest, which is the worst that a real group could pick.
            world.victims.append(next(iter(places)))
            _drop(world, places, next(iter(places)))
        while len(places) < group.get("targetSize", 0):
            name = f"{group['baseInstanceName']}-{world.number()[-4:]}"
            places[name] = {"zone": _emptiest(group, places), "config": None}
        for name, place in places.items():
            # A group takes a stopped instance for a failed one.
            if (
                world.repairs
                and world.resources.get(_instance(name, place), {}).get("status") == "TERMINATED"
            ):
                compute.remove_instance(world, _instance(name, place))
            if world.repairs and _instance(name, place) not in world.resources:
                _create(world, group, name, place)


def _instance(name, place):
    return f"{HOME}/zones/{place['zone']}/instances/{name}"


def _zones(group):
    return [zone["zone"].rpartition("/")[2] for zone in group["distributionPolicy"]["zones"]]


def _emptiest(group, places):
    return min(_zones(group), key=[place["zone"] for place in places.values()].count)


def _drop(world, places, name):
    if (path := _instance(name, places.pop(name))) in world.resources:
        compute.remove_instance(world, path)


def _create(world, group, name, place):
    template = world.get(path_of(group["versions"][0]["instanceTemplate"]))["properties"]
    place["error"] = project.obstacle(world, template)
    if place["error"]:
        return
    state = (place["config"] or {}).get("preservedState", {})
    kept = state.get("disks", {})
    if any(path_of(disk["source"]) not in world.resources for disk in kept.values()):
        return
    disks = [
        {"deviceName": device, "source": LINK + path_of(disk["source"]), "autoDelete": False}
        for device, disk in kept.items()
    ]
    for disk in template["disks"]:
        if not disk.get("boot"):
            fields = {"name": f"{name}-1", "sizeGb": disk["initializeParams"]["diskSizeGb"]}
            made = compute.add(world, f"{HOME}/zones/{place['zone']}/disks", fields)
            attached = {key: disk[key] for key in ("deviceName", "autoDelete")}
            disks.append({**attached, "source": made["selfLink"]})
    if reserved := state.get("internalIPs", {}).get("nic0"):
        address = world.get(path_of(reserved["ipAddress"]["address"]))["address"]
    else:
        address = compute.free_address(world, template["networkInterfaces"][0]["subnetwork"])
    metadata = {item["key"]: item.get("value", "") for item in template["metadata"]["items"]}
    metadata.update(state.get("metadata", {}))
    compute.add_instance(
        world,
        name,
        place["zone"],
        [address],
        disks=disks,
        metadata={"items": [{"key": key, "value": value} for key, value in metadata.items()]},
        **{key: template[key] for key in ("labels", "machineType", "serviceAccounts")},
    )


def _group(world, call):
    path = call.path.rpartition("/")[0]
    return world.get(path), world.managed[path]


def _with_links(config):
    """A reservation is given by its path, and read back as its URL."""
    for kept in config.get("preservedState", {}).get("internalIPs", {}).values():
        kept["ipAddress"]["address"] = LINK + path_of(kept["ipAddress"]["address"])
    return config


@handles(f"{_METHODS}.resize")
def _resize(world, call):
    _group(world, call)[0]["targetSize"] = int(call.arguments["size"])
    return compute.operation(world, call)


@handles(f"{_METHODS}.createInstances")
def _create_instances(world, call):
    group, places = _group(world, call)
    for config in call.body["instances"]:
        disks = config.get("preservedState", {}).get("disks", {}).values()
        zone = next((path_of(d["source"]).split("/")[3] for d in disks), _emptiest(group, places))
        if config["name"] in places or zone not in _zones(group):
            raise Refusal(400, f"Cannot create {config['name']} in {zone}")
        places[config["name"]] = {"zone": zone, "config": _with_links(config)}
        group["targetSize"] = group.get("targetSize", 0) + 1
    return compute.operation(world, call)


@handles(f"{_METHODS}.deleteInstances")
def _delete_instances(world, call):
    group, places = _group(world, call)
    for link in call.body["instances"]:
        name = link.rpartition("/")[2]
        if name in places and _instance(name, places[name]).endswith(link[link.index("zones/") :]):
            _drop(world, places, name)
            group["targetSize"] -= 1
        elif not call.body.get("skipInstancesOnValidationError"):
            raise Refusal(400, f"{link} is not a member of the group")
    return compute.operation(world, call)


@handles(f"{_METHODS}.updatePerInstanceConfigs")
def _update_configs(world, call):
    for config in call.body["perInstanceConfigs"]:
        _group(world, call)[1][config["name"]]["config"] = _with_links(config)
    return compute.operation(world, call)


@handles(f"{_METHODS}.applyUpdatesToInstances")
def _apply(world, call):
    for link in call.body["instances"]:
        if (path := f"{HOME}/{link[link.index('zones/') :]}") in world.resources:
            compute.remove_instance(world, path)
    return compute.operation(world, call)


@handles(f"{_METHODS}.listPerInstanceConfigs")
def _configs(world, call):
    return {"items": [p["config"] for p in _group(world, call)[1].values() if p["config"]]}


def _state(world, name, place):
    if made := world.resources.get(_instance(name, place)):
        return {"currentAction": "NONE", "id": made["id"], "instanceStatus": made["status"]}
    if place.get("error"):
        return {
            "currentAction": "CREATING",
            "lastAttempt": {"errors": {"errors": [place["error"]]}},
        }
    return {"currentAction": "NONE"}


@handles(f"{_METHODS}.listManagedInstances")
def _managed(world, call):
    wanted = call.arguments.get("filter")
    found = [
        {"name": name, "instance": LINK + _instance(name, place), **_state(world, name, place)}
        for name, place in _group(world, call)[1].items()
        if wanted in (None, f'name="{name}"')
    ]
    return {"managedInstances": found} if found else {}
