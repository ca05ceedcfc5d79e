"""Signed calls to AWS services: endpoints, errors, retries and paging."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree.ElementTree import Element

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.net import sigv4, xml_text
from etcd_bootstrap.net.http import Client, Response
from etcd_bootstrap.net.retry import BUSY, Transient, retry
from etcd_bootstrap.net.server_clock import ServerClock, date_of

_SERVICES = {
    # By signing name: the suffix of the service's AWS_ENDPOINT_URL_ variable, and the version of
    # its query API.
    "autoscaling": ("AUTO_SCALING", "2011-01-01"),
    "ec2": ("EC2", "2016-11-15"),
    "elasticloadbalancing": ("ELASTIC_LOAD_BALANCING_V2", "2015-12-01"),
    "route53": ("ROUTE_53", ""),
    "s3": ("S3", ""),
    "secretsmanager": ("SECRETS_MANAGER", ""),
}


class _Partition(NamedTuple):
    region_prefix: str
    domain: str
    route53_host: str
    route53_region: str
    """The region for which requests to Route 53, a global service, are signed."""


_PARTITIONS = (
    _Partition("cn-", "amazonaws.com.cn", "route53", "cn-northwest-1"),
    _Partition("us-gov-", "amazonaws.com", "route53.us-gov", "us-gov-west-1"),
    _Partition("eusc-", "amazonaws.eu", "route53", "eusc-de-east-1"),
    _Partition("", "amazonaws.com", "route53", "us-east-1"),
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
_MAX_PAGES = 1000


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
    """The service's time, by which requests are signed once it has refused this machine's time."""

    def endpoint(self, service: str) -> str:
        partition = self._partition()
        host = partition.route53_host if service == "route53" else f"{service}.{self.region}"
        return configured_endpoint(service) or f"https://{host}.{partition.domain}"

    def sign(
        self, service: str, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> dict[str, str]:
        region = self._partition().route53_region if service == "route53" else self.region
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
        """Make one attempt at `action`, which is named as in IAM: `ec2:DescribeInstances`."""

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
        """Return the exception for a failed response: `Transient` if a retry may succeed."""
        code, detail = _parse_error(response.body)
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
        """Return the children of the element at `path`, from every page."""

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
        """Return whether a wrong clock may explain the refusal. If so, adopt the service's time."""
        theirs = date_of(refusal.headers)
        if theirs is None or _parse_error(refusal.body)[0] not in _WRONG_TIME:
            return False
        # Another thread may have corrected the clock since this request was signed.
        ours = (time.time(), self.corrected_clock.now() or theirs)
        if all(abs(moment - theirs) <= _HARMLESS_SKEW for moment in ours):
            return False
        self.corrected_clock.learn(refusal.headers)
        return True

    def _partition(self) -> _Partition:
        return next(p for p in _PARTITIONS if self.region.startswith(p.region_prefix))


def configured_endpoint(service: str) -> str:
    """Return the endpoint that is set in the variables that AWS's own SDKs read, or ""."""
    own = os.environ.get(f"AWS_ENDPOINT_URL_{_SERVICES[service][0]}")
    return (own or os.environ.get("AWS_ENDPOINT_URL", "")).rstrip("/")


def pages(
    action: str, fetch: Callable[[str], tuple[Element, str]], most: int = _MAX_PAGES
) -> Iterator[Element]:
    """Yield every page. `fetch` takes a token, and returns a page and the next token."""
    token = ""
    for _ in range(most):
        page, following = fetch(token)
        yield page
        if not following:
            return
        if following == token:
            break
        token = following
    raise PlatformError(f"the pages of {action} do not end")


def parse(response: Response, root: str) -> Element:
    """Return a reply's XML without namespaces. Raise `Transient` unless its root is `root`."""
    document = xml_text.read(response.body)
    if document.tag != root:
        code = _parse_error(response.body)[0]
        raise Transient(f"expected {root} from AWS, and got {code or 'something else'}")
    return document


def text(element: Element, path: str) -> str:
    """Return the text of a required field."""
    found = element.findtext(path)
    if not found:
        raise PlatformError(f"a reply from AWS has no {path}")
    return found


def _parse_error(body: bytes) -> tuple[str, str]:
    """Return the code and the message of an XML or JSON error, or "" for each that is missing."""
    document = xml_text.read(body)
    if document.tag:
        return document.findtext(".//Code", ""), document.findtext(".//Message", "")
    with contextlib.suppress(ValueError, KeyError, TypeError):
        fields = json.loads(body)
        code = str(fields["__type"]).rpartition("#")[2]
        return code, str(fields.get("message") or fields.get("Message") or "")
    return "", ""
