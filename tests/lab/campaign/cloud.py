"""The simulated GCP, with one bucket, and with services that can fail apart from each other."""

import json
from urllib.parse import urlsplit

from tests.support.gcp import storage
from tests.support.gcp.simulator import OPERATOR, Simulator
from tests.support.gcp.world import Raw, Refusal

BUCKET = "store"
STORE, API, LISTING = "store", "api", "listing"


class Cloud(Simulator):
    def __init__(self):
        super().__init__()
        self.broken = []
        """`STORE`, `API` and `LISTING`, once for each fault that holds it down."""
        storage.add_bucket(self, BUCKET)

    def answer(self, verb, url, headers, data):
        if (STORE if "/storage/" in url.path else API) in self.broken:
            raise Refusal(503, "The service is unavailable", "backendError")
        if LISTING in self.broken and url.path.endswith("/aggregated/instances"):
            return Raw(200, json.dumps({"kind": "compute#instanceAggregatedList"}).encode())
        return super().answer(verb, url, headers, data)

    def read(self, prefix):
        with self.lock:
            objects = self.objects.items()
            return {key: data for (_, key), (_, data) in objects if key.startswith(prefix)}

    def write(self, key, data):
        url = urlsplit(f"/upload/storage/v1/b/{BUCKET}/o?uploadType=media&name={key}")
        headers = {"authorization": f"Bearer {OPERATOR}", "host": self.address}
        with self.lock:
            super().answer("POST", url, headers, data)

    def delete(self, key):
        with self.lock:
            self.objects.pop((BUCKET, key), None)
