"""The SOAP client and the listing, against VMware's simulator and with pyvmomi as the oracle."""

import contextlib
from dataclasses import replace

import pytest
from pyVmomi import SoapAdapter, vim, vmodl
from pyVmomi.VmomiSupport import Object

from etcd_bootstrap.errors import PlatformError
from etcd_bootstrap.formats.machine import Phase
from etcd_bootstrap.net import http
from etcd_bootstrap.platforms.vsphere import discovery
from etcd_bootstrap.platforms.vsphere.soap import Session
from tests.support.vcenter import simulator
from tests.support.vcenter.guests import TAGS

VERSION = "vim.version.version11"


def listing(login):
    with contextlib.closing(Session(login)) as session:
        return discovery.tagged(session, *TAGS.values())


def test_the_listing_is_what_pyvmomi_sees(vcenter):
    vcenter.add_vm("a <&> é", TAGS, ["10.0.0.1"])
    vcenter.add_vm("b", TAGS, ["10.0.0.2"], vcenter.add_folder())
    vcenter.add_vm("c", TAGS, ["10.0.0.3"], on=False)
    seen = sorted(simulator.every(vcenter.content, vim.VirtualMachine), key=lambda vm: vm.name)
    found = listing(vcenter.login)
    assert [(m.name, m.storage_id, m.host) for m in found] == [
        (vm.name, vm.config.instanceUuid, vm.guest.ipAddress) for vm in seen
    ]
    assert [m.phase for m in found] == [Phase.RUNNING, Phase.RUNNING, Phase.STOPPED]
    assert vcenter.sessions() == []


def test_templates_are_left_out_and_a_link_local_address_is_no_address(vcenter):
    vcenter.add_vm("template", TAGS, on=False).MarkAsTemplate()
    vcenter.add_vm("waiting", TAGS, ["169.254.3.4"])
    assert [(m.name, m.host, m.phase) for m in listing(vcenter.login)] == [
        ("waiting", "", Phase.STARTING)
    ]


def test_the_query_is_one_that_pyvmomi_reads_as_meant(vcenter, monkeypatch):
    """The simulator forgives what vCenter's own parser does not, such as a wrong order."""
    sent, send = [], http.Client.request
    monkeypatch.setattr(http.Client, "request", lambda *a: (sent.append(a[4]), send(*a))[1])
    listing(vcenter.login)
    body = next(body for body in sent if b"<specSet>" in body).decode()
    ours = body[body.index("<specSet>") : body.index("<options>")]
    declared = '<specSet xmlns="urn:vim25" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">'
    kind = vmodl.query.PropertyCollector.FilterSpec
    spec = SoapAdapter.Deserialize(ours.replace("<specSet>", declared).encode(), kind)
    theirs = SoapAdapter.Serialize(spec, version=VERSION).decode()

    def tags(text):
        return [piece.split(">")[0].split()[0] for piece in text.split("<")[1:]]

    assert spec.objectSet[0].selectSet[0].path == "view"
    assert tags(ours)[1:-1] == [tag for tag in tags(theirs) if not tag.startswith("?")][1:-1]


def test_one_session_serves_many_listings(vcenter):
    with contextlib.closing(Session(vcenter.login)) as session:
        for _ in range(3):
            discovery.tagged(session, *TAGS.values())
        assert len(vcenter.sessions()) == 1


def test_a_refused_password_is_not_tried_again_at_once(vcenter):
    with contextlib.closing(Session(replace(vcenter.login, password="wrong"))) as session:
        for _ in range(2):
            with pytest.raises(PlatformError, match="refuses the password of etcd@") as refusal:
                discovery.tagged(session, *TAGS.values())
            assert "wrong" not in str(refusal.value)
            # Another call to vCenter would now end in another error.
            vcenter.misbehave()
    vcenter.misbehave(times=0)


def test_a_folder_that_is_gone_is_an_error_and_leaks_no_session(vcenter):
    with pytest.raises(PlatformError, match="CreateContainerView failed"):
        discovery.tagged(Session(vcenter.login), *TAGS.values(), folder="group-v999")
    assert vcenter.sessions() == []


@pytest.mark.parametrize("body", [b"", b"<html>", b'<?xml version="1.0" encoding="none"?><a/>'])
def test_a_reply_that_is_not_soap_is_an_error(vcenter, monkeypatch, body):
    monkeypatch.setattr(http.Client, "request", lambda *_: http.Response(200, {}, body))
    with pytest.raises(PlatformError, match="not as vCenter"):
        listing(vcenter.login)


def test_an_unknown_certificate_is_refused_unless_the_user_says_so(vcenter):
    with pytest.raises(PlatformError, match="is not trusted"):
        listing(replace(vcenter.login, ca=""))
    assert listing(replace(vcenter.login, ca="", insecure=True)) == []


@pytest.mark.parametrize(
    ("fault", "message"),
    [(vim.fault.NoPermission, "does not let etcd@"), (vim.fault.NotAuthenticated, "reading name")],
)
def test_a_property_that_vcenter_withholds_fails_the_listing(vcenter, monkeypatch, fault, message):
    collector = vmodl.query.PropertyCollector
    vm = vim.VirtualMachine("vm-1")
    missing = collector.MissingProperty(path="name", fault=fault(object=vm, privilegeId="x"))
    result = collector.RetrieveResult(
        objects=[collector.ObjectContent(obj=vm, missingSet=[missing])]
    )
    field = Object(name="returnval", type=collector.RetrieveResult, version=VERSION, flags=0)
    returned = SoapAdapter.Serialize(result, field, VERSION).decode()
    method = "RetrievePropertiesExResponse"
    reply = f"<Envelope><Body><{method}>{returned}</{method}></Body></Envelope>"
    send = http.Client.request

    def answer(*call):
        withheld = b"<RetrievePropertiesEx" in call[4]
        return http.Response(200, {}, reply.encode()) if withheld else send(*call)

    monkeypatch.setattr(http.Client, "request", answer)
    with pytest.raises(PlatformError, match=message):
        listing(vcenter.login)
