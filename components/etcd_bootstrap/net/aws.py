"""Signed calls to AWS services: endpoints, errors, retries and paging."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.net import sigv4, xml_text
from etcd_bootstrap.net.http import Client, Response
from etcd_bootstrap.net.retry import BUSY, Transient, retry
from etcd_bootstrap.net.server_clock import ServerClock, date_of

_SERVICES = {
    # Signing name: the suffix of its endpoint variable, and its version of the query API.
    "autoscaling": ("AUTO_SCALING", "2011-01-01"),
    "ec2": ("EC2", "2016-11-15"),
    "elasticloadbalancing": ("ELASTIC_LOAD_BALANCING_V2", "2015-12-01"),
    "route53": ("ROUTE_53", ""),
    "s3": ("S3", ""),
    "secretsmanager": ("SECRETS_MANAGER", ""),
}
_PARTITIONS = (
    # Region prefix, domain, and the host and signing region of Route 53, which is global.
    ("cn-", "amazonaws.com.cn", "route53", "cn-northwest-1"),
    ("us-gov-", "amazonaws.com", "route53.us-gov", "us-gov-west-1"),
    ("eusc-", "amazonaws.eu", "route53", "eusc-de-east-1"),
    ("", "amazonaws.com", "route53", "us-east-1"),
)
_BUSY = {
    "PriorRequestNotComplete",
    "RequestLimitExceeded",
    "RequestTimeout",
    "ResourceContention",
    "SlowDown",
    "Throttling",
    "ThrottlingException",
}
_EXPIRED = {
    "AuthFailure",
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidClientTokenId",
    "InvalidToken",
    "RequestExpired",
    "TokenRefreshRequired",
    "UnrecognizedClientException",
}
_WRONG_TIME = {
    # Some of these also have other causes, so the reply's date decides.
    "AuthFailure",
    "InvalidSignatureException",
    "RequestExpired",
    "RequestInTheFuture",
    "RequestTimeTooSkewed",
    "SignatureDoesNotMatch",
    "SignatureExpired",
}
_HARMLESS_SKEW = 60.0
"""Seconds by which a signature's time may be off without being the cause of a refusal."""
_DENIED = {"AccessDenied", "AccessDeniedException", "UnauthorizedOperation"}
_MOST_PAGES = 1000


class Rejected(PlatformError):
    """The service understood the call, and did not carry it out."""

    def __init__(self, message: str, code: str, response: Response) -> None:
        super().__init__(message)
        self.code = code
        self.response = response
        self.denied = code in _DENIED


@dataclass(frozen=True)
class Session:
    region: str
    credentials: Callable[[], sigv4.Credentials]
    forget: Callable[[], None] = lambda: None
    """Called when a service says that the credentials have expired."""
    client: Client = field(default_factory=Client)
    corrected_clock: ServerClock = field(default_factory=ServerClock)
    """Requests are signed by this clock once a service has refused this machine's."""

    def endpoint(self, service: str) -> str:
        _, domain, route53, _ = self._partition()
        host = route53 if service == "route53" else f"{service}.{self.region}"
        return configured_endpoint(service) or f"https://{host}.{domain}"

    def sign(
        self, service: str, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> dict[str, str]:
        region = self._partition()[3] if service == "route53" else self.region
        return sigv4.sign(
            method,
            url,
            headers,
            body,
            service=service,
            region=region,
            credentials=self.credentials(),
            now=self.corrected_clock.now() or time.time(),
        )

    def send(
        self, action: str, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> Response:
        """One attempt at `action`, which is named as in IAM: `ec2:DescribeInstances`."""

        def request() -> Response:
            signed = self.sign(action.partition(":")[0], method, url, headers, body)
            try:
                return self.client.request(method, url, signed, body or None)
            except Transient as error:
                raise Transient(f"{action} failed: {error}") from None

        response = request()
        # A request with the wrong time took no effect, so it does not count as an attempt.
        if response.status >= 400 and self._correct_clock(response):
            response = request()
        if not 200 <= response.status < 300:
            raise self.error(action, response)
        return response

    def error(self, action: str, response: Response) -> PlatformError:
        code, detail = _fault(response.body)
        message = f"{action} failed: {code or f'HTTP {response.status}'}"
        if detail:
            message += f" ({' '.join(detail.split())[:300]})"
        if code in _EXPIRED:
            self.forget()
        busy = code in _BUSY or response.status in BUSY
        if self._correct_clock(response) or code in _EXPIRED or busy:
            return Transient(message)
        return Rejected(message, code, response)

    def query(self, action: str, parameters: Mapping[str, str], attempts: int = 4) -> Element:
        """Call a service that speaks the query protocol."""
        service, _, name = action.partition(":")
        form = {"Action": name, "Version": _SERVICES[service][1], **parameters}
        url, body = f"{self.endpoint(service)}/", sigv4.encode(form).encode()
        headers = {"content-type": "application/x-www-form-urlencoded; charset=utf-8"}
        return retry(
            lambda: parse(self.send(action, "POST", url, headers, body), f"{name}Response"),
            attempts,
        )

    def listing(
        self, action: str, parameters: Mapping[str, str], path: str, attempts: int = 4
    ) -> list[Element]:
        """The children of the element at `path`, from every page."""

        def page(token: str) -> tuple[Element, str]:
            more = {"NextToken": token} if token else {}
            reply = self.query(action, {**parameters, **more}, attempts)
            return reply, reply.findtext("nextToken") or reply.findtext("*/NextToken") or ""

        found: list[Element] = []
        for reply in pages(action, page):
            items = reply.find(path)
            if items is None:
                raise PlatformError(f"the reply to {action} has no {path}")
            found += items
        return found

    def _correct_clock(self, refusal: Response) -> bool:
        """Adopt the service's time if ours may be why it refused, and say whether it was."""
        theirs = date_of(refusal.headers)
        if theirs is None or _fault(refusal.body)[0] not in _WRONG_TIME:
            return False
        # Another thread may have corrected the clock since this request was signed.
        ours = (time.time(), self.corrected_clock.now() or theirs)
        if all(abs(one - theirs) <= _HARMLESS_SKEW for one in ours):
            return False
        self.corrected_clock.learn(refusal.headers)
        return True

    def _partition(self) -> tuple[str, str, str, str]:
        return next(one for one in _PARTITIONS if self.region.startswith(one[0]))


def configured_endpoint(service: str) -> str:
    """From the variables that AWS's own SDKs read."""
    own = os.environ.get(f"AWS_ENDPOINT_URL_{_SERVICES[service][0]}")
    return (own or os.environ.get("AWS_ENDPOINT_URL", "")).rstrip("/")


def pages(action: str, fetch: Callable[[str], tuple[Element, str]]) -> Iterator[Element]:
    """`fetch` takes a token, and gives a page and the next token."""
    token = ""
    for _ in range(_MOST_PAGES):
        page, following = fetch(token)
        yield page
        if not following:
            return
        if following == token:
            break
        token = following
    raise PlatformError(f"the pages of {action} do not end")


def parse(response: Response, root: str) -> Element:
    """A reply's XML, without namespaces. Anything but the expected document is no answer."""
    document = xml_text.read(response.body)
    if document.tag != root:
        code = _fault(response.body)[0]
        raise Transient(f"expected {root} from AWS, and got {code or 'something else'}")
    return document


def text(element: Element, path: str) -> str:
    """A field without which the reply means nothing."""
    found = element.findtext(path)
    if not found:
        raise PlatformError(f"a reply from AWS has no {path}")
    return found


def _fault(body: bytes) -> tuple[str, str]:
    document = xml_text.read(body)
    if document.tag:
        return document.findtext(".//Code", ""), document.findtext(".//Message", "")
    with contextlib.suppress(ValueError, KeyError, TypeError):
        fields = json.loads(body)
        code = str(fields["__type"]).rpartition("#")[2]
        return code, str(fields.get("message") or fields.get("Message") or "")
    return "", ""
