"""A running agent as an operator meets it: its folder and its health port."""

import contextlib
import hashlib
import http.client
import json
import re


class Agent:
    """`call(function)` runs a function where `address`, a host and a port, can be reached."""

    def __init__(self, home, address, call=lambda function: function()):
        self._file, self._address, self._call = home / "agent.pyz", address, call

    @property
    def bundle(self):
        """The SHA-256 of the code that it runs."""
        return hashlib.sha256(self._file.read_bytes()).hexdigest()

    def get(self, path):
        """The body, or nothing unless the answer is 200."""
        code, body = self._call(lambda: self._ask(path))
        return body if code == 200 else ""

    def status(self):
        return json.loads(self.get("/status") or "{}")

    def names(self):
        """The routes that it serves, its metrics with their labels, and its status's fields."""
        _, listing = self._call(lambda: self._ask("/"))
        names = {f"GET {path}" for path in re.findall(r"/\w+", listing) if self.get(path)}
        for metric, labels in re.findall(r"^(\w+)(\S*) ", self.get("/metrics"), re.MULTILINE):
            names |= {metric, *(f"{metric}{{{key}}}" for key in re.findall(r'(\w+)="', labels))}
        return names | fields("/status", self.status())

    def _ask(self, path):
        with contextlib.closing(http.client.HTTPConnection(*self._address, timeout=20)) as link:
            try:
                link.request("GET", path)
                response = link.getresponse()
                return response.status, response.read().decode()
            except (OSError, http.client.HTTPException):
                return 0, ""


def fields(path, document):
    """The path of every key in a JSON document."""
    if isinstance(document, list):
        return {name for item in document for name in fields(f"{path}[]", item)}
    nested = document.items() if isinstance(document, dict) else ()
    return {path, *(name for key, item in nested for name in fields(f"{path}.{key}", item))}
