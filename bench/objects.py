"""Keys and values that look like a Kubernetes cluster's, from a seed.

They have the same mix of repeated field names, random IDs and secrets, which is what decides how
well a database compresses and how many keys a gigabyte holds.
"""

from __future__ import annotations

import base64
import json
import random
import uuid
from collections.abc import Callable, Iterator

_WORD_LIST = """api auth batch billing cache cart catalog checkout cron data edge events feed
    gateway geo images index ingest ledger mail media metrics orders payments profile proxy queue
    ranking reports router scheduler search session shipping stock stream sync tax users web"""
_WORDS = _WORD_LIST.split()
_POD_FIELDS = """args command dnsPolicy enableServiceLinks env image imagePullPolicy livenessProbe
    name ports readinessProbe resources restartPolicy schedulerName securityContext
    serviceAccountName terminationGracePeriodSeconds terminationMessagePath volumeMounts"""
_CONDITIONS = "Initialized", "Ready", "ContainersReady", "PodScheduled"
_Fields = dict[str, object]


def objects(seed: int = 0) -> Iterator[tuple[str, bytes]]:
    """Yield keys and values for ever: half pods, and then events, config maps and secrets."""
    rng = random.Random(seed)
    kinds: list[tuple[str, Callable[[random.Random, str], _Fields]]] = [
        *[("pods", _pod)] * 5,
        *[("events", _event)] * 3,
        ("configmaps", _config_map),
        ("secrets", _secret),
    ]
    while True:
        kind, make = rng.choice(kinds)
        namespace, app = f"team-{rng.randrange(200)}", "-".join(rng.sample(_WORDS, 2))
        name = f"{app}-{rng.getrandbits(40):x}-{rng.getrandbits(20):x}"
        metadata = {
            "name": name,
            "namespace": namespace,
            "uid": _uid(rng),
            "creationTimestamp": _stamp(rng),
            "labels": {"app.kubernetes.io/name": app, "team": namespace},
        }
        value = json.dumps({"metadata": metadata, **make(rng, app)}, separators=(",", ":"))
        yield f"/registry/{kind}/{namespace}/{name}", value.encode()


def _uid(rng: random.Random) -> str:
    return str(uuid.UUID(int=rng.getrandbits(128)))


def _stamp(rng: random.Random) -> str:
    day, hour, minute, second = (rng.randrange(1, limit) for limit in (29, 24, 60, 60))
    return f"2026-12-{day:02}T{hour:02}:{minute:02}:{second:02}Z"


def _pod(rng: random.Random, app: str) -> _Fields:
    variables = [f"{word.upper()}_URL" for word in rng.sample(_WORDS, rng.randrange(5, 25))]
    image, started = f"registry.example.com/{app}:1.{rng.randrange(90)}", _stamp(rng)
    managed: _Fields = {f"f:{field}": {} for field in _POD_FIELDS.split()}
    managed |= {
        f'k:{{"name":"{name}"}}': {".": {}, "f:name": {}, "f:value": {}} for name in variables
    }
    container = {
        "name": app,
        "image": image,
        "env": [{"name": n, "value": f"https://{n.lower()}.svc.cluster.local"} for n in variables],
        "resources": {"limits": {"cpu": f"{rng.randrange(40)}00m", "memory": "512Mi"}},
        "volumeMounts": [{"mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10},
    }
    status = {
        "phase": "Running",
        "podIP": f"10.{rng.randrange(256)}.{rng.randrange(256)}.{rng.randrange(256)}",
        "conditions": [
            {"type": kind, "status": "True", "lastTransitionTime": started} for kind in _CONDITIONS
        ],
        "imageID": f"{image}@sha256:{rng.randbytes(32).hex()}",
        "containerID": f"containerd://{rng.randbytes(32).hex()}",
    }
    return {
        "ownerReferences": [{"kind": "ReplicaSet", "name": app, "uid": _uid(rng)}],
        "managedFields": [{"manager": m, "fieldsV1": managed} for m in ("controller", "kubelet")],
        "spec": {"containers": [container], "nodeName": f"node-{rng.randrange(5000)}"},
        "status": status,
    }


def _event(rng: random.Random, app: str) -> _Fields:
    return {
        "involvedObject": {"kind": "Pod", "name": app, "uid": _uid(rng)},
        "reason": rng.choice(("Scheduled", "Pulled", "Created", "Started", "Killing")),
        "message": f'Successfully pulled image "registry.example.com/{app}" in {rng.random()}s',
        "source": {"component": "kubelet", "host": f"node-{rng.randrange(5000)}"},
        "lastTimestamp": _stamp(rng),
    }


def _config_map(rng: random.Random, _app: str) -> _Fields:
    count = rng.randrange(20, 300)
    lines = (f"{'.'.join(rng.choices(_WORDS, k=3))}: {rng.randrange(999)}" for _ in range(count))
    return {"data": {"config.yaml": "\n".join(lines)}}


def _secret(rng: random.Random, _app: str) -> _Fields:
    secret = base64.b64encode(rng.randbytes(rng.randrange(500, 3000))).decode()
    return {"type": "kubernetes.io/tls", "data": {"tls.key": secret}}
