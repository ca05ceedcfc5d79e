"""The small part of vCenter's SOAP API that discovery needs. No other API lists `extraConfig`."""

from __future__ import annotations

import contextlib
import ssl
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.net import http, xml_text
from etcd_bootstrap.net.retry import BUSY, Transient, retry

_PAGE = 50
_LOCKOUT = 180.0
"""Seconds without a login after a refused password. vCenter locks an account that keeps trying."""
_TYPE = "{http://www.w3.org/2001/XMLSchema-instance}type"
_HEADERS = {"Content-Type": "text/xml; charset=utf-8", "SOAPAction": '"urn:vim25/6.5"'}
_ENVELOPE = (
    '<?xml version="1.0" encoding="UTF-8"?>'
    '<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"'
    ' xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">'
    '<s:Body><{method} xmlns="urn:vim25">{arguments}</{method}></s:Body></s:Envelope>'
)


@dataclass(frozen=True)
class Login:
    server: str
    """`host` or `host:port`."""
    user: str
    password: str = field(repr=False)
    ca: str = ""
    """The CA to trust, as PEM. If it is empty, the system's CAs are trusted."""
    insecure: bool = False

    def context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cadata=self.ca or None)
        # Python 3.13's strict checks reject certificates that vCenter's own CA issues.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if self.insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context


class _Fault(Transient):
    """A SOAP fault from vCenter, such as for an expired session or a view that ended with one."""


class Session:
    """A vCenter session that logs in when it needs to. Safe to share between threads."""

    def __init__(self, login: Login, attempts: int = 4) -> None:
        self.login = login
        self._attempts = attempts
        self._client = http.Client(timeout=30, context=login.context())
        self._lock = threading.Lock()
        self._cookie = ""
        self._locked_until = 0.0
        self._services: dict[str, str] = {}
        self._views: dict[str, str] = {}

    def virtual_machines(self, folder: str, paths: Sequence[str]) -> list[dict[str, Element]]:
        """Return these properties of every VM under the folder with this ID, or for "" the root."""

        def attempt() -> list[dict[str, Element]]:
            try:
                self._log_in()
                return self._retrieve(self._view(folder), paths)
            except _Fault:
                self._log_out()
                raise

        with self._lock:
            return retry(attempt, self._attempts)

    def close(self) -> None:
        with self._lock:
            self._log_out()
            self._client.close()

    def _log_out(self) -> None:
        if self._services:
            with contextlib.suppress(PlatformError):
                self._call("Logout", "SessionManager", self._services["sessionManager"])
        self._cookie, self._services, self._views = "", {}, {}

    def _log_in(self) -> None:
        if self._services:
            return
        if time.monotonic() < self._locked_until:
            raise self._password_refused()
        self._cookie = ""
        content = self._call("RetrieveServiceContent", "ServiceInstance", "ServiceInstance")
        names = ("sessionManager", "viewManager", "propertyCollector", "rootFolder")
        services = {name: content.findtext(f"returnval/{name}", "") for name in names}
        account = (
            f"<userName>{xml_text.escape(self.login.user)}</userName>"
            f"<password>{xml_text.escape(self.login.password)}</password>"
        )
        self._call("Login", "SessionManager", services["sessionManager"], account)
        self._services = services

    def _view(self, folder: str) -> str:
        """Return the ID of a view of the folder's VMs, and make it on first use.

        A view lives as long as its session, and vCenter keeps it up to date.
        """
        if folder not in self._views:
            reply = self._call(
                "CreateContainerView",
                "ViewManager",
                self._services["viewManager"],
                _reference("container", "Folder", folder or self._services["rootFolder"])
                + "<type>VirtualMachine</type><recursive>true</recursive>",
            )
            self._views[folder] = reply.findtext("returnval", "")
        return self._views[folder]

    def _retrieve(self, view: str, paths: Sequence[str]) -> list[dict[str, Element]]:
        collector = ("PropertyCollector", self._services["propertyCollector"])
        wanted = "".join(f"<pathSet>{path}</pathSet>" for path in paths)
        reply = self._call(
            "RetrievePropertiesEx",
            *collector,
            f"<specSet><propSet><type>VirtualMachine</type>{wanted}</propSet>"
            f"<objectSet>{_reference('obj', 'ContainerView', view)}<skip>true</skip>"
            '<selectSet xsi:type="TraversalSpec"><type>ContainerView</type><path>view</path>'
            "</selectSet></objectSet></specSet>"
            f"<options><maxObjects>{_PAGE}</maxObjects></options>",
        )
        found = []
        while True:
            found += [self._properties(vm) for vm in reply.iterfind("returnval/objects")]
            token = reply.findtext("returnval/token")
            if not token:
                return found
            more = f"<token>{xml_text.escape(token)}</token>"
            reply = self._call("ContinueRetrievePropertiesEx", *collector, more)

    def _properties(self, vm: Element) -> dict[str, Element]:
        # vCenter reports an expired session here too, inside a reply that looks like a success.
        for missing in vm.iterfind("missingSet"):
            fault = missing.find("fault/fault")
            kind = "" if fault is None else fault.get(_TYPE, "")
            raise self._error(f"reading {missing.findtext('path')}", kind, kind)
        values = ((prop.findtext("name", ""), prop.find("val")) for prop in vm.iterfind("propSet"))
        return {name: value for name, value in values if value is not None}

    def _call(self, method: str, kind: str, this: str, arguments: str = "") -> Element:
        server = self.login.server
        body = _ENVELOPE.format(
            method=method, arguments=_reference("_this", kind, this) + arguments
        )
        headers = {**_HEADERS, "Cookie": self._cookie} if self._cookie else _HEADERS
        response = self._client.request("POST", f"https://{server}/sdk", headers, body.encode())
        self._cookie = response.headers.get("set-cookie", self._cookie).partition(";")[0]
        reply = next(xml_text.read(response.body).iterfind("Body/*"), Element(""))
        if reply.tag == f"{method}Response" and response.status == 200:
            return reply
        if reply.tag == "Fault":
            detail = reply.find("detail/*")
            fault = "" if detail is None else detail.get(_TYPE, detail.tag)
            raise self._error(method, fault, reply.findtext("faultstring") or fault)
        error = Transient if response.status in BUSY else PlatformError
        raise error(f"{server} answers {method} with HTTP {response.status}, and not as vCenter")

    def _error(self, doing: str, fault: str, message: str) -> PlatformError:
        server, user = self.login.server, self.login.user
        if "InvalidLogin" in fault:
            self._locked_until = time.monotonic() + _LOCKOUT
            return self._password_refused()
        if "NoPermission" in fault:
            return PlatformError(f"vCenter {server} does not let {user} read the cluster's VMs")
        return _Fault(f"{doing} failed on vCenter {server}: {message}")

    def _password_refused(self) -> PlatformError:
        login = self.login
        return PlatformError(f"vCenter {login.server} refuses the password of {login.user}")


def _reference(tag: str, kind: str, value: str) -> str:
    return f'<{tag} type="{kind}">{xml_text.escape(value)}</{tag}>'
