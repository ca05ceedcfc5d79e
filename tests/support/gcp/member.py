"""The simulated Cloud Storage, as whoever holds a member's token finds it."""

import json
from urllib.parse import quote, urlencode, urlsplit

import pytest

from tests.support.gcp.world import PROJECT, Refusal


class Member:
    def __init__(self, simulator, token, store_url):
        self._simulator, self.token, at = simulator, token, urlsplit(store_url)
        self._bucket, self._prefix = f"/storage/v1/b/{at.netloc}", f"{at.path}/".lstrip("/")

    @classmethod
    def at(cls, simulator, address, store_url):
        """With the token that the simulator's metadata server gives the machine at `address`."""
        with simulator.lock:
            path = "instance/service-accounts/default/token"
            reply = simulator.metadata(path, address, {"metadata-flavor": "Google"})
        token = json.loads(reply.body)["access_token"]
        assert simulator.tokens[token], "a token with no account may do anything"
        return cls(simulator, token, store_url)

    @classmethod
    def viewer(cls, simulator, store_url):
        """Not a member, but an account with the role `roles/viewer` on the project."""
        email = f"auditor@{PROJECT}.iam.gserviceaccount.com"
        with simulator.lock:
            policy = simulator.policies.setdefault(f"projects/{PROJECT}", {})
            binding = {"role": "roles/viewer", "members": [f"serviceAccount:{email}"]}
            policy["bindings"] = [*policy.get("bindings", ()), binding]
            simulator.tokens["of-the-auditor"] = email
        return cls(simulator, "of-the-auditor", store_url)

    def call(self, verb, path, body=None, **query):
        headers = {"authorization": f"Bearer {self.token}", "host": self._simulator.address}
        if isinstance(body, dict):
            body, headers["content-type"] = json.dumps(body).encode(), "application/json"
        url = urlsplit(f"{path}?{urlencode(query)}")
        with self._simulator.lock:
            return self._simulator.answer(verb, url, headers, body or b"").body

    def listed(self, folder, **query):
        """Each object's key and generation."""
        reply = self.call("GET", f"{self._bucket}/o", prefix=self._prefix + folder, **query)
        items = json.loads(reply).get("items", ())
        return [(one["name"].removeprefix(self._prefix), one["generation"]) for one in items]

    def read(self, key):
        return self.call("GET", self._bucket + self._object(key), alt="media")

    def write(self, key, data, kind="media"):
        self.call(
            "POST", f"/upload{self._bucket}/o", data, uploadType=kind, name=self._prefix + key
        )

    def delete(self, key, **query):
        self.call("DELETE", self._bucket + self._object(key), **query)

    def rename(self, key, to):
        self.call("POST", f"{self._bucket}{self._object(key)}/moveTo{self._object(to)}")

    def try_what_is_forbidden(self):
        def refused(call, *arguments):
            with pytest.raises(Refusal, match="Required 'storage"):
                call(*arguments)

        agents, (backup, _) = [key for key, _ in self.listed("agent/")], self.listed("backups/")[0]
        assert agents
        others = ("settings.json", "orders.json", "seed.db", "agent/new.pyz", "record.json.bak")
        for key in (*agents, *others):
            refused(self.write, key, b"mine")
            refused(self.write, key, None, "resumable")
            refused(self.delete, key)
            refused(self.rename, backup, key)
            refused(self.rename, key, "members/mine")
        at_once = {"softDeletePolicy": {"retentionDurationSeconds": "0"}}
        refused(self.call, "PATCH", self._bucket, at_once)
        refused(self.call, "PUT", f"{self._bucket}/iam", {"bindings": []})
        refused(self.call, "DELETE", self._bucket)

    def delete_every_backup(self):
        """As far as it can: it spoils the newest, renames the oldest, and names each version."""
        keys = [key for key, _ in self.listed("backups/")]
        self.write(keys[-1], b"spoilt")
        self.rename(keys[0], "members/renamed")
        for folder in ("backups/", "members/renamed", "members/log/"):
            for key, generation in self.listed(folder, versions="true"):
                self.delete(key, generation=generation)
        for key, generation in self.listed("backups/", softDeleted="true"):
            with pytest.raises(Refusal, match="No such object"):
                self.delete(key, generation=generation)

    def _object(self, key):
        return f"/o/{quote(self._prefix + key, safe='')}"
