"""A webhook and a heartbeat on the loopback address."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.messages, self.beats, self.closed = [], 0, threading.Event()
        self.status = 200
        """With None it never answers. Only what it answers with 200 counts."""
        base = f"http://127.0.0.1:{self.server_port}"
        self.urls = {name: f"{base}/{name}/hidden" for name in ("webhook", "heartbeat")}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()

    @property
    def kinds(self):
        return [message["kind"] for message in self.messages]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        assert self.path == "/heartbeat/hidden"
        self.server.beats += self._answer()

    def do_POST(self):
        assert (self.path, self.headers["Content-Type"]) == ("/webhook/hidden", "application/json")
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.messages += [message] * self._answer()

    def _answer(self):
        status = self.server.status
        if status is None:
            self.server.closed.wait()
        else:
            self.send_response(status)
            self.end_headers()
        return status == 200

    def log_message(self, *_):
        pass
