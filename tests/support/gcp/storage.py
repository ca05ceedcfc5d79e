"""Cloud Storage."""

from __future__ import annotations

import base64
import hashlib
import json
import re
import time

from etcd_bootstrap.stores.base import seconds
from tests.support.gcp.world import PROJECT, Raw, Refusal, handles

_QUANTUM = 256 * 1024


def add_bucket(world, name, fields=()):
    bucket = {"kind": "storage#bucket", "id": name, "name": name, "projectNumber": "1234"}
    default = {"softDeletePolicy": {"retentionDurationSeconds": "604800"}}
    world.policies[f"b/{name}"] = {"etag": "CAE=", "bindings": _default_bindings()}
    return world.put(f"b/{name}", {**default, **dict(fields), **bucket, "metageneration": "1"})


def _default_bindings():
    """What Google gives a new bucket with uniform access."""
    writers = [f"projectEditor:{PROJECT}", f"projectOwner:{PROJECT}"]
    return [
        {"role": f"roles/storage.legacy{what}{how}", "members": list(members)}
        for what in ("Bucket", "Object")
        for how, members in (("Owner", writers), ("Reader", [f"projectViewer:{PROJECT}"]))
    ]


def _soft_deletes(world, bucket):
    policy = world.resources[f"b/{bucket}"].get("softDeletePolicy", {})
    return int(policy.get("retentionDurationSeconds", 0)) > 0


def _now():
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime())


def _require_unretained(world, described):
    """Under a retention policy, an object can be neither deleted nor replaced until it is over."""
    policy = world.resources[f"b/{described['bucket']}"].get("retentionPolicy", {})
    age = time.time() - seconds(described["timeCreated"])
    if age < int(policy.get("retentionPeriod", -1)):
        message = f"Object '{described['name']}' is subject to bucket's retention policy"
        raise Refusal(403, message, "retentionPolicyNotMet")


def _keep(world, described, data, as_version):
    """What becomes of an object that is deleted or overwritten."""
    bucket, now = described["bucket"], _now()
    if as_version and world.resources[f"b/{bucket}"].get("versioning", {}).get("enabled"):
        world.kept.append(({**described, "timeDeleted": now}, data))
    elif _soft_deletes(world, bucket):
        world.kept.append(({**described, "softDeleteTime": now}, data))


def _versions(world, bucket, soft):
    """The soft-deleted ones, or else the live and the noncurrent."""
    if soft and not _soft_deletes(world, bucket):
        raise Refusal(400, "Soft delete policy is required to list soft-deleted versions")
    return [
        (described, data)
        for described, data in (*world.kept, *world.objects.values())
        if described["bucket"] == bucket and ("softDeleteTime" in described) == soft
    ]


def _bucket(world, call):
    name = call.arguments["bucket"]
    if f"b/{name}" not in world.resources:
        raise Refusal(404, "The specified bucket does not exist.", "notFound")
    return name


def _object(world, call, soft=False):
    key = bucket, name = _bucket(world, call), call.arguments["object"]
    found = world.objects.get(key)
    if number := call.arguments.get("generation"):
        versions = _versions(world, bucket, soft)
        found = next(
            (v for v in versions if (v[0]["name"], v[0]["generation"]) == (name, number)), None
        )
    if found is None:
        raise Refusal(404, f"No such object: {'/'.join(key)}", "notFound")
    return found


def _md5(data):
    return base64.b64encode(hashlib.md5(data).digest()).decode()


def _write(world, bucket, fields, data, condition):
    old, _ = world.objects.get((bucket, fields["name"]), ({"generation": "0"}, b""))
    if condition not in (None, old["generation"]):
        raise Refusal(412, "A pre-condition did not hold.", "conditionNotMet")
    described = {
        **fields,
        "kind": "storage#object",
        "bucket": bucket,
        "generation": world.number(),
        "size": str(len(data)),
        "md5Hash": _md5(data),
        "storageClass": "STANDARD",
        "timeCreated": _now(),
    }
    if replaced := world.objects.get((bucket, fields["name"])):
        _require_unretained(world, replaced[0])
        _keep(world, *replaced, as_version=True)
    world.objects[bucket, fields["name"]] = described, bytes(data)
    return described


@handles("storage.buckets.insert")
def _insert_bucket(world, call):
    filled = {"storageClass": "STANDARD", "location": call.body["location"].upper()}
    return add_bucket(world, call.body["name"], {**call.body, **filled})


@handles("storage.buckets.delete")
def _delete_bucket(world, call):
    name = _bucket(world, call)
    if _versions(world, name, soft=False):
        raise Refusal(409, "The bucket you tried to delete is not empty.", "conflict")
    del world.resources[call.path]
    return Raw(204)


@handles("storage.anywhereCaches.list")
def _caches(world, call):
    return {}


@handles("storage.objects.get")
def _get(world, call):
    soft = call.arguments.get("softDeleted") == "true"
    described, data = _object(world, call, soft)
    if call.arguments.get("alt") == "media":
        if soft:
            raise Refusal(400, "A soft-deleted object cannot be read")
        return Raw(200, data, {"X-Goog-Generation": described["generation"]})
    return described


@handles("storage.objects.delete")
def _delete(world, call):
    described, data = found = _object(world, call)
    _require_unretained(world, described)
    if "timeDeleted" in described:
        world.kept.remove(found)
    else:
        del world.objects[described["bucket"], described["name"]]
    _keep(world, described, data, as_version="generation" not in call.arguments)
    return Raw(204)


@handles("storage.objects.restore")
def _restore(world, call):
    described, data = _object(world, call, soft=True)
    fields = {k: v for k, v in described.items() if k not in ("softDeleteTime", "timeDeleted")}
    return _write(world, described["bucket"], fields, data, call.arguments.get("ifGenerationMatch"))


@handles("storage.objects.move")
def _move(world, call):
    """It leaves nothing under the old name, not even a soft-deleted object."""
    call.arguments["object"] = call.arguments["sourceObject"]
    described, data = _object(world, call)
    del world.objects[described["bucket"], described["name"]]
    fields = {**described, "name": call.arguments["destinationObject"]}
    return _write(world, described["bucket"], fields, data, None)


@handles("storage.objects.list")
def _list(world, call):
    bucket, prefix = _bucket(world, call), call.arguments.get("prefix", "")
    soft, versions = (call.arguments.get(flag) == "true" for flag in ("softDeleted", "versions"))
    among = _versions(world, bucket, soft) if soft or versions else world.objects.values()
    found = [o for o, _ in among if o["bucket"] == bucket and o["name"].startswith(prefix)]
    start, end = call.arguments.get("startOffset", ""), call.arguments.get("endOffset")
    found = [o for o in found if start <= o["name"] and (end is None or o["name"] < end)]
    if world.resources[f"b/{bucket}"].get("encryption"):
        found = [{k: v for k, v in one.items() if k != "md5Hash"} for one in found]
    items, more = world.page(call, sorted(found, key=lambda one: one["name"]))
    return {"kind": "storage#objects", **({"items": items} if items else {}), **more}


@handles("storage.objects.insert")
def _insert(world, call):
    bucket, kind = _bucket(world, call), call.arguments["uploadType"]
    fields, data = {"name": call.arguments.get("name"), **call.body}, call.data
    condition = call.arguments.get("ifGenerationMatch")
    if kind == "resumable":
        number = world.number()
        world.uploads[number] = {"target": (bucket, fields), "data": bytearray(), "if": condition}
        location = f"{call.root}/upload/storage/v1/b/{bucket}/o?upload_id={number}"
        return Raw(200, headers={"Location": location})
    if kind == "multipart":
        boundary = call.headers["content-type"].partition("boundary=")[2].encode()
        parts = (b"\r\n" + data).split(b"\r\n--" + boundary)[1:3]
        described, data = (part.partition(b"\r\n\r\n")[2] for part in parts)
        fields.update(json.loads(described))
        if fields.get("md5Hash", _md5(data)) != _md5(data):
            raise Refusal(400, "Provided MD5 hash doesn't match the calculated one")
    return _write(world, bucket, fields, data, condition)


def resume(world, verb, number, headers, data):
    """A request to an upload's session, which the discovery document does not describe."""
    upload = world.uploads.get(number)
    if upload is None:
        raise Refusal(404, "No such upload", "notFound")
    if verb == "DELETE":
        del world.uploads[number]
        return Raw(499)
    if "done" not in upload:
        kept = upload["data"]
        pattern = r"bytes (?:(\d+)-(\d+)|\*)/(\d+|\*)"
        first, last, total = re.fullmatch(pattern, headers["content-range"]).groups()
        start = int(first or len(kept))
        if start > len(kept) or len(data) != (int(last) + 1 - start if last else 0):
            raise Refusal(400, "Content-Range does not match the upload")
        if total == "*" and len(data) % _QUANTUM:
            raise Refusal(400, "A chunk must be a multiple of 256 KiB")
        kept += data[len(kept) - start :][: world.upload_appetite]
        if total != str(len(kept)):
            return Raw(308, headers={"Range": f"bytes=0-{len(kept) - 1}"} if kept else {})
        if headers.get("x-goog-hash", f"md5={_md5(kept)}") != f"md5={_md5(kept)}":
            raise Refusal(400, "Provided MD5 hash doesn't match the calculated one")
        upload["done"] = _write(world, *upload["target"], upload.pop("data"), upload["if"])
    return Raw(200, json.dumps(upload["done"]).encode())
