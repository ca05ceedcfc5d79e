"""The simulated GCP, with one bucket and services that can fail or lie, and its lab's machines."""

import contextlib
import json
from urllib.parse import urlsplit

from tests.campaign.grounds.base import API, LISTING, STORE
from tests.lab.gcp import cloud
from tests.support.gcp import groups, storage
from tests.support.gcp.simulator import OPERATOR, Simulator
from tests.support.gcp.world import Raw, Refusal

BUCKET = "store"


class Cloud(Simulator):
    def __init__(self):
        super().__init__()
        self.broken = []
        """`STORE`, `API` and `LISTING`, once for each fault that holds it down."""
        self.denied = []
        """The IDs of instances and disks that it says it does not find."""
        storage.add_bucket(self, BUCKET)

    def answer(self, verb, url, headers, data):
        if (STORE if "/storage/" in url.path else API) in self.broken:
            raise Refusal(503, "The service is unavailable", "backendError")
        if (LISTING in self.broken or self.denied) and url.path.endswith("/aggregated/instances"):
            return Raw(200, json.dumps({"kind": "compute#instanceAggregatedList"}).encode())
        if url.path.rpartition("/")[2] in self.denied:
            path = url.path.removeprefix("/compute/v1/")
            raise Refusal(404, f"The resource '{path}' was not found", "notFound")
        return super().answer(verb, url, headers, data)

    def write(self, key, data):
        url = urlsplit(f"/upload/storage/v1/b/{BUCKET}/o?uploadType=media&name={key}")
        headers = {"authorization": f"Bearer {OPERATOR}", "host": self.address}
        with self.lock:
            super().answer("POST", url, headers, data)


class Fleet(cloud.Cloud):
    def __exit__(self, *error):
        # `check` has reported it, and raising it again would lose the run's verdict.
        with contextlib.suppress(Exception):
            super().__exit__(*error)

    def check(self):
        if self._loop.done():
            self._loop.result()

    def follow(self):
        # The simulator repairs its groups only when it is called, and no agent may be left to.
        with self.simulator.lock:
            groups.converge(self.simulator)
        super().follow()

    def _rules(self, instances):
        """No firewall is declared."""
        return ""
