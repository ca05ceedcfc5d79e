"""VMware's vCenter simulator in a process of its own, and an administrator's hand on it."""

from __future__ import annotations

import os
import ssl
import subprocess
import tempfile
import urllib.request
import uuid
from pathlib import Path

from pyVmomi import SoapStubAdapter, vim

from etcd_bootstrap.platforms.vsphere.soap import Login
from tests.support import pki
from tests.support.vcenter.build import executable

USER, PASSWORD = "pulumi@vsphere.local", "<s&cret>"
AGENT = "etcd@vsphere.local"
"""A second account, with the same password. The simulator enforces no permissions."""
DATACENTER, CLUSTER, NETWORK = "DC0", "DC0_C0", "VM Network"
DATASTORES = ["LocalDS_0", "LocalDS_1"]
TRANSPORTS = "vapp.transports"
"""A key of a template's extraConfig, in place of the vApp options that the simulator lacks."""

_TOOL = """\
#!/bin/bash
# Stands in for VMware Tools, whose channel to the hypervisor only a real VM has.
exec 3<>/dev/tcp/{host}/{port} || exit 2
printf '%s %s\\n' {instance} "${{@: -1}}" >&3
reply=$(cat <&3)
if [ "${{reply:0:1}}" = 0 ]; then echo "${{reply:2}}"; else echo "${{reply:2}}" >&2; exit 1; fi
"""


def finish(task):
    """The simulator runs a task before it returns it."""
    if task.info.error:
        raise task.info.error
    return task.info.result


def connect(server, context):
    host, port = server.split(":")
    stub = SoapStubAdapter(host, int(port), version="vim.version.version11", sslContext=context)
    content = vim.ServiceInstance("ServiceInstance", stub).RetrieveContent()
    content.sessionManager.Login(USER, PASSWORD)
    return content


def every(content, kind):
    view = content.viewManager.CreateContainerView(content.rootFolder, [kind], True)
    try:
        return list(view.view)
    finally:
        view.Destroy()


def options(entries):
    return [vim.option.OptionValue(key=key, value=value) for key, value in entries.items()]


def extra_config(vm):
    return {option.key: option.value for option in vm.config.extraConfig}


class VCenter:
    def __init__(self, names=()):
        """`names` are more hosts for its certificate."""
        authority = pki.Authority("vcenter-ca")
        self.ca = authority.cert
        pair = authority.issue("vcenter", (*pki.LOOPBACK, *names))
        self._folder = tempfile.TemporaryDirectory()
        both = Path(self._folder.name, "pair.pem")
        both.write_text(pair.cert + pair.key)
        self._process = subprocess.Popen(
            [executable(), "127.0.0.1", both, both, PASSWORD],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "TMPDIR": self._folder.name},
        )
        self.port, self.guest_port = map(int, self._process.stdout.readline().split())
        self.server = f"127.0.0.1:{self.port}"
        self.login = Login(self.server, AGENT, PASSWORD, self.ca)
        self._context = ssl.create_default_context(cadata=self.ca)
        self.content = connect(self.server, self._context)
        self.datacenter = self.content.rootFolder.childEntity[0]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.content.rootFolder._stub.DropConnections()
        self._process.communicate()
        self._folder.cleanup()

    def address(self, folder):
        """For `pulumi_etcd.vsphere.vcenter.session`."""
        account = {"server": self.server, "user": USER, "password": PASSWORD, "insecure": "true"}
        return {**account, "folder": folder._moId}

    def add_folder(self):
        return self.datacenter.vmFolder.CreateFolder(uuid.uuid4().hex)

    def add_vm(self, name, entries=(), addresses=(), folder=None, on=True, size=8):
        """With one disk, and an interface for each address. The first is the guest's own."""
        devices = [
            vim.vm.device.ParaVirtualSCSIController(key=1000, sharedBus="noSharing"),
            *(
                vim.vm.device.VirtualVmxnet3(
                    key=4000 + index,
                    backing=vim.vm.device.VirtualEthernetCard.NetworkBackingInfo(
                        deviceName=NETWORK
                    ),
                )
                for index in range(len(addresses))
            ),
        ]
        changes = [vim.vm.device.VirtualDeviceSpec(operation="add", device=d) for d in devices]
        spec = vim.vm.ConfigSpec(
            name=name,
            guestId="debian10_64Guest",
            uuid=str(uuid.uuid4()),
            instanceUuid=str(uuid.uuid4()),
            files=vim.vm.FileInfo(vmPathName=f"[{DATASTORES[0]}] {uuid.uuid4().hex}"),
            deviceChange=[*changes, disk(0, size)],
            extraConfig=options(dict(entries)),
        )
        pool = every(self.content, vim.ClusterComputeResource)[0].resourcePool
        vm = finish((folder or self.datacenter.vmFolder).CreateVM_Task(spec, pool))
        if on:
            finish(vm.PowerOnVM_Task())
        if addresses:
            self.set(vm, {"SET.guest.ipAddress": addresses[0]})
        return vm

    def add_template(self, name, transports="", size=8):
        template = self.add_vm(name, {TRANSPORTS: transports}, on=False, size=size)
        template.MarkAsTemplate()
        return template

    def set(self, vm, entries):
        finish(vm.ReconfigVM_Task(vim.vm.ConfigSpec(extraConfig=options(entries))))

    def destroy(self, vm):
        if vm.runtime.powerState == "poweredOn":
            finish(vm.PowerOffVM_Task())
        finish(vm.Destroy_Task())

    def sessions(self):
        return [one for one in self.content.sessionManager.sessionList if one.userName == AGENT]

    def end_sessions(self):
        self.content.sessionManager.TerminateSession([one.key for one in self.sessions()])

    def misbehave(self, method="", status=503, times=10**6):
        """Answer the next calls of a method, or of any, with a status and no body."""
        url = f"https://{self.server}/misbehave?method={method}&status={status}&times={times}"
        direct = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self._context)
        urllib.request.build_opener(*direct).open(url, timeout=30).close()

    def guest_tool(self, vm, channel=None):
        """The text of a `vmtoolsd` for this VM. `channel` is where `guest_port` is for it."""
        host, port = (channel or f"127.0.0.1:{self.guest_port}").split(":")
        return _TOOL.format(host=host, port=port, instance=vm.config.instanceUuid)


def disk(unit, gibibytes=0, file="", mode="persistent"):
    """A change that makes a disk of this size, or attaches this file."""
    backing = vim.vm.device.VirtualDisk.FlatVer2BackingInfo(
        fileName=file, diskMode=mode, thinProvisioned=True
    )
    device = vim.vm.device.VirtualDisk(
        key=2000 + unit,
        controllerKey=1000,
        unitNumber=unit,
        capacityInKB=gibibytes * 2**20,
        backing=backing,
    )
    creation = {} if file else {"fileOperation": "create"}
    return vim.vm.device.VirtualDeviceSpec(operation="add", device=device, **creation)


def disks(vm):
    """By unit number."""
    devices = vm.config.hardware.device
    return {one.unitNumber: one for one in devices if isinstance(one, vim.vm.device.VirtualDisk)}
