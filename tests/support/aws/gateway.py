"""What stands between a machine and moto: metadata, credentials, a policy, paging and faults.

moto checks no signature, so botocore signs every request again here.
"""

import calendar
import contextlib
import email.utils
import fnmatch
import http.client
import itertools
import json
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.support.aws.moto import REGION

DROP, LOSE_REPLY, CUT = "drop", "lose reply", "cut"
"""Faults: hang up at once, after doing the work, or halfway through the reply."""
SECRET = "secret/of+the=role"
_TOKEN = "metadata-token"
_WRONG_TIME = {
    "s3": "RequestTimeTooSkewed",
    "ec2": "RequestExpired",
    "secretsmanager": "InvalidSignatureException",
}
_AUTHORIZATION = re.compile(r"Credential=(.+?)/\d+/(.+?)/(.+?)/.*Headers=(.+), Signature=(.+)")


def refusal(status, code, **headers):
    body = f"<Response><Error><Code>{code}</Code><Message>As asked.</Message></Error></Response>"
    return status, headers, body.encode()


class Gateway(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, moto, host="127.0.0.1"):
        super().__init__((host, 0), _Handler)
        self.moto = moto
        self.url = f"http://{host}:{self.server_port}"
        self.metadata = {}
        """By the caller's address, the paths under meta-data/."""
        self.tokens = "required"
        """Or `lost`: IMDSv1 works, and a token never arrives."""
        self.lifetime, self.keys = 3600, {"static"}
        self.clock = time.time
        """AWS's time of day. A test that replaces `time.time` leaves this one right."""
        self.allowed = ["*"]
        self.faults = []
        """Each call takes the first: None, `DROP`, `LOSE_REPLY`, `CUT` or a reply."""
        self.outage = None
        """A fault for every call, or a function from the action to one."""
        self.page_size = None
        self.ignored_headers = ()
        self.edit = lambda body: body
        """Changes moto's replies, to show states that it never passes through."""
        self.calls, self.denied, self.requests = [], [], []
        self.lock = threading.Lock()
        self._serials = itertools.count()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A machine that is switched off drops its connections."""
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)

    @property
    def environment(self):
        return {"AWS_ENDPOINT_URL": self.url, "AWS_EC2_METADATA_SERVICE_ENDPOINT": self.url}

    def add_instance(self, instance_id, address, caller="127.0.0.1"):
        self.metadata[caller] = {
            "instance-id": instance_id,
            "local-ipv4": address,
            "placement/region": REGION,
        }
        return self.metadata[caller]

    def expire_credentials(self):
        self.keys = {"static"}

    def answer_metadata(self, method, path, headers, caller):
        if method == "PUT":
            return (200, {}, _TOKEN.encode()) if self.tokens == "required" else DROP
        if self.tokens == "required" and headers["x-aws-ec2-metadata-token"] != _TOKEN:
            return 401, {}, b""
        path = path.removeprefix("/latest/meta-data/")
        known = {"iam/security-credentials/": "etcd", **self.metadata.get(caller, {})}
        if path == "iam/security-credentials/etcd":
            self.keys.add(key := f"ASIA{next(self._serials)}")
            expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.clock() + self.lifetime))
            fields = {"AccessKeyId": key, "SecretAccessKey": SECRET, "Token": f"token of {key}"}
            return 200, {}, json.dumps({**fields, "Expiration": expiry}).encode()
        return (200, {}, known[path].encode()) if known.get(path) else (404, {}, b"")

    def answer(self, method, path, headers, body):
        key, region, service, names, signature = _AUTHORIZATION.search(
            headers["authorization"]
        ).groups()
        signed = {name: headers[name] for name in names.split(";")}
        request = AWSRequest(method, f"http://{headers['host']}{path}", signed, body)
        request.context["timestamp"] = headers["x-amz-date"]
        signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(
            Credentials(key, SECRET), service, region
        )
        claim = signer.string_to_sign(request, signer.canonical_request(request))
        if signer.signature(claim, request) != signature:
            return refusal(403, "SignatureDoesNotMatch")
        signed_at = calendar.timegm(time.strptime(headers["x-amz-date"], "%Y%m%dT%H%M%SZ"))
        if abs(signed_at - self.clock()) > 900:
            return refusal(403, _WRONG_TIME.get(service, "SignatureDoesNotMatch"))
        token = None if key == "static" else f"token of {key}"
        if key not in self.keys or headers["x-amz-security-token"] != token:
            return refusal(400, "RequestExpired" if service == "ec2" else "ExpiredToken")
        action = f"{service}:{_action(service, method, path, headers, body)}"
        self.calls.append(action)
        self.requests.append((method, path, headers))
        if not any(fnmatch.fnmatchcase(action, pattern) for pattern in self.allowed):
            self.denied.append(action)
            return refusal(403, "UnauthorizedOperation" if service == "ec2" else "AccessDenied")
        fault = self.faults.pop(0) if self.faults else self.outage
        fault = fault(action) if callable(fault) else fault
        if fault not in (None, LOSE_REPLY, CUT):
            return fault
        if self.page_size and action == "s3:ListBucket":
            path += f"&max-keys={self.page_size}"
        if self.page_size and action == "ec2:DescribeInstances":
            body += f"&MaxResults={self.page_size}".encode()
        status, replied, data = self._ask_moto(method, path, headers, body)
        if fault == CUT:
            return status, {**replied, "content-length": len(data)}, data[: len(data) // 2]
        return DROP if fault else (status, replied, data)

    def _ask_moto(self, method, path, headers, body):
        dropped = ("host", "content-length", *self.ignored_headers)
        sent = {name: text for name, text in headers.items() if name.lower() not in dropped}
        connection = http.client.HTTPConnection("127.0.0.1", self.moto.port)
        with contextlib.closing(connection):
            connection.request(method, path, body, sent)
            reply = connection.getresponse()
            own = ("content-length", "connection", "date", "transfer-encoding")
            kept = {name: text for name, text in reply.getheaders() if name.lower() not in own}
            return reply.status, kept, self.edit(reply.read())


def _action(service, method, path, headers, body):
    if service == "s3":
        if method == "DELETE":
            return "AbortMultipartUpload" if "uploadId=" in path else "DeleteObject"
        return "PutObject" if method != "GET" else "ListBucket" if "?" in path else "GetObject"
    if service == "route53":
        return "ChangeResourceRecordSets" if "/rrset" in path else "GetHostedZone"
    if service == "secretsmanager":
        return headers["x-amz-target"].partition(".")[2]
    return parse_qs(body.decode())["Action"][0]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        gateway, body = self.server, self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path.startswith("/latest/"):
            caller = self.client_address[0]
            reply = gateway.answer_metadata(self.command, self.path, self.headers, caller)
        else:
            # moto's conditional writes are not atomic.
            with gateway.lock:
                reply = gateway.answer(self.command, self.path, self.headers, body)
        if reply == DROP:
            self.close_connection = True
            return
        status, headers, data = reply
        self.send_response_only(status)
        date = email.utils.formatdate(gateway.clock(), usegmt=True)
        for name, text in {"content-length": len(data), "date": date, **headers}.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(data)
        self.close_connection = "content-length" in headers

    do_GET = do_PUT = do_POST = do_DELETE = serve
