"""Stands in for pulumi-resource-vsphere, against the simulator: python -m <this> VERSION.

It follows the provider's source in what forces a replacement or a restart, and in what it refuses.
An input that it does not know fails, and is never dropped.
"""

from __future__ import annotations

import os
import ssl
import sys
import uuid
from concurrent import futures

import grpc
from google.protobuf import empty_pb2, json_format
from pulumi.runtime import proto
from pulumi.runtime.rpc import UNKNOWN
from pyVmomi import vim

from tests.support.vcenter import simulator
from tests.support.vcenter.simulator import every, finish
from tests.support.waiting import wait_for

_INPUTS = {
    "Folder": "type datacenterId path",
    "Role": "name rolePrivileges",
    "EntityPermissions": "entityId entityType permissions",
    "ComputeClusterVmAntiAffinityRule": "name computeClusterId virtualMachineIds",
    "VirtualMachine": """name folder resourcePoolId datastoreId storagePolicyId clone guestId
        firmware efiSecureBootEnabled scsiType numCpus memory memoryReservation enableDiskUuid disks
        networkInterfaces extraConfig extraConfigRebootRequired waitForGuestNetTimeout
        waitForGuestNetRoutable cdroms""",
}
_FORCE_NEW = {"clone", "type", "datacenterId", "entityId", "entityType", "computeClusterId"}
_RULE = "ComputeClusterVmAntiAffinityRule"
_LOOKED_UP = {
    "getDatacenter": vim.Datacenter,
    "getComputeCluster": vim.ClusterComputeResource,
    "getDatastore": vim.Datastore,
    "getNetwork": vim.Network,
    "getVirtualMachine": vim.VirtualMachine,
}


class Provider(proto.ResourceProviderServicer):
    def GetPluginInfo(self, request, context):
        return proto.PluginInfo(version=sys.argv[1])

    def Cancel(self, request, context):
        return empty_pb2.Empty()

    def CheckConfig(self, request, context):
        return proto.CheckResponse(inputs=request.news)

    def DiffConfig(self, request, context):
        return proto.DiffResponse()

    def Configure(self, request, context):
        server = _plain(request.args).get("vsphereServer") or os.environ["VSPHERE_SERVER"]
        self.content = simulator.connect(server, ssl.create_default_context())
        return proto.ConfigureResponse(supportsPreview=True)

    def Invoke(self, request, context):
        name = _plain(request.args)["name"]
        kind = _LOOKED_UP[request.tok.rpartition(":")[2]]
        (found,) = [one for one in every(self.content, kind) if one.name == name]
        result = {"id": found._moId, "name": name}
        if kind is vim.ClusterComputeResource:
            result["resourcePoolId"] = found.resourcePool._moId
        if kind is vim.VirtualMachine:
            result.update(id=found.config.uuid, guestId=found.config.guestId, scsiType="pvscsi")
            result.update(moid=found._moId, firmware="bios", efiSecureBootEnabled=False)
            size = simulator.disks(found)[0].capacityInKB // 2**20
            result["vappTransports"] = _transports(found)
            result["disks"] = [{"size": size, "thinProvisioned": True, "eagerlyScrub": False}]
        return proto.InvokeResponse(**{"return": result})

    def Check(self, request, context):
        news = _plain(request.news)
        reasons = [
            f"unknown input {key}" for key in news if key not in _INPUTS[_kind(request)].split()
        ]
        for disk in news.get("disks", ()):
            if disk.get("attach") and ("size" in disk or "datastoreId" not in disk):
                reasons.append("an attached disk needs a datastore, and has no size")
        template = news.get("clone", {}).get("templateUuid", UNKNOWN)
        iso = template != UNKNOWN and _transports(self._vm(template)) == ["iso"]
        if iso and not any(one.get("clientDevice") for one in news.get("cdroms", ())):
            reasons.append("this virtual machine requires a client CDROM device")
        failures = [proto.CheckFailure(reason=reason) for reason in reasons]
        return proto.CheckResponse(inputs=request.news, failures=failures)

    def Diff(self, request, context):
        olds, news = _plain(request.old_inputs), _plain(request.news)
        state = _plain(request.olds)
        for index, (was, now) in enumerate(zip(state.get("disks", ()), news.get("disks", ()))):
            if isinstance(now, dict):
                heeded = {k for k in now if f"disks[{index}].{k}" not in request.ignoreChanges}
                if "size" in heeded and now["size"] != UNKNOWN and now["size"] < was["size"]:
                    context.abort(grpc.StatusCode.UNKNOWN, "virtual disks cannot be shrunk")
                if "thinProvisioned" in heeded and now["thinProvisioned"] != was["thinProvisioned"]:
                    context.abort(grpc.StatusCode.UNKNOWN, "cannot change thin_provisioned")
        keys = [key for key in {*olds, *news} if olds.get(key) != news.get(key)]
        paths = list(keys)
        if "extraConfig" in keys and news["extraConfig"] != UNKNOWN:
            old, new = olds["extraConfig"], news["extraConfig"]
            paths.remove("extraConfig")
            paths += [f'extraConfig["{k}"]' for k in {*old, *new} if old.get(k) != new.get(k)]
        kinds = {True: proto.PropertyDiff.UPDATE_REPLACE, False: proto.PropertyDiff.UPDATE}
        return proto.DiffResponse(
            changes=proto.DiffResponse.DIFF_SOME if keys else proto.DiffResponse.DIFF_NONE,
            diffs=keys,
            replaces=sorted(_FORCE_NEW.intersection(keys)),
            hasDetailedDiff=True,
            detailedDiff={p: proto.PropertyDiff(kind=kinds[p in _FORCE_NEW]) for p in paths},
        )

    def Create(self, request, context):
        inputs = _plain(request.properties)
        if request.preview:
            return proto.CreateResponse(properties=inputs)
        identity, outputs = getattr(self, f"_make_{_kind(request)}")(inputs)
        return proto.CreateResponse(id=identity, properties={**inputs, **outputs})

    def Update(self, request, context):
        olds, news = _plain(request.olds), _plain(request.news)
        if _kind(request) == "VirtualMachine" and not request.preview:
            self._change(self._vm(request.id), olds, news)
        if _kind(request) == _RULE and not request.preview:
            self._require_rule(olds, context)
        return proto.UpdateResponse(properties={**olds, **news})

    def Read(self, request, context):
        if _kind(request) == "VirtualMachine" and self._vm(request.id) is None:
            return proto.ReadResponse()
        if _kind(request) == _RULE and not self._rule_stands(_plain(request.properties)):
            return proto.ReadResponse()
        return proto.ReadResponse(id=request.id, properties=request.properties)

    def Delete(self, request, context):
        if _kind(request) == "VirtualMachine":
            vm = self._vm(request.id)
            if vm.runtime.powerState == "poweredOn":
                finish(vm.PowerOffVM_Task())
            for disk in _plain(request.properties)["disks"]:
                if disk.get("attach"):
                    device = simulator.disks(vm)[disk["unitNumber"]]
                    _reconfigure(vm, deviceChange=[_device_change("remove", device)])
            finish(vm.Destroy_Task())
        if _kind(request) == _RULE:
            self._require_rule(_plain(request.properties), context)
        if _kind(request) == "Folder":
            folder = self._object(vim.Folder, request.id)
            assert not folder.childEntity, "the folder is not empty"
            finish(folder.Destroy_Task())
        return empty_pb2.Empty()

    def _rule_stands(self, rule):
        """vCenter drops a rule that has nothing left to keep apart."""
        return sum(self._vm(one) is not None for one in rule["virtualMachineIds"]) > 1

    def _require_rule(self, rule, context):
        if not self._rule_stands(rule):
            context.abort(grpc.StatusCode.UNKNOWN, "A specified parameter was not correct: key")

    def _make_Folder(self, inputs):
        root = self._object(vim.Datacenter, inputs["datacenterId"]).vmFolder
        return root.CreateFolder(inputs["path"])._moId, {}

    def _make_Role(self, inputs):
        return uuid.uuid4().hex, {}

    _make_EntityPermissions = _make_ComputeClusterVmAntiAffinityRule = _make_Role

    def _make_VirtualMachine(self, inputs):
        (folder,) = [f for f in every(self.content, vim.Folder) if f.name == inputs["folder"]]
        assert inputs["name"] not in [vm.name for vm in folder.childEntity], "the name is taken"
        pool = self._object(vim.ResourcePool, inputs["resourcePoolId"])
        spec = vim.vm.CloneSpec(location=vim.vm.RelocateSpec(pool=pool))
        template = self._vm(inputs["clone"]["templateUuid"])
        vm = finish(template.CloneVM_Task(folder, inputs["name"], spec))
        _, data = inputs["disks"]
        file = ""
        if data.get("attach"):
            file = f"[{self._object(vim.Datastore, data['datastoreId']).name}] {data['path']}"
        size, unit = int(data.get("size", 0)), int(data["unitNumber"])
        _reconfigure(
            vm,
            # The simulator would derive both from the name, which a successor shares.
            uuid=str(uuid.uuid4()),
            instanceUuid=str(uuid.uuid4()),
            numCPUs=int(inputs["numCpus"]),
            deviceChange=[simulator.disk(unit, size, file, data["diskMode"])],
            extraConfig=simulator.options(inputs["extraConfig"]),
        )
        if inputs["memoryReservation"] * 2**20 > pool.runtime.memory.unreservedForVm:
            finish(vm.Destroy_Task())
            raise RuntimeError("The available memory resources in the parent pool are insufficient")
        finish(vm.PowerOnVM_Task())
        if inputs["waitForGuestNetTimeout"]:
            wait_for(lambda: vm.guest.ipAddress)
        # As on NFS, where every disk is thin whatever was asked.
        disks = [{**d, "thinProvisioned": True} if "size" in d else d for d in inputs["disks"]]
        return vm.config.uuid, {"defaultIpAddress": vm.guest.ipAddress or "", "disks": disks}

    def _change(self, vm, olds, news):
        old, new = olds["extraConfig"], news["extraConfig"]
        changed = {key: new.get(key, "") for key in {*old, *new} if old.get(key) != new.get(key)}
        restart = olds["numCpus"] != news["numCpus"]
        if changed:
            assert news["extraConfigRebootRequired"] or not restart, "CPUs change only when off"
            restart = news["extraConfigRebootRequired"]
        if restart:
            finish(vm.PowerOffVM_Task())
        _reconfigure(vm, numCPUs=int(news["numCpus"]), extraConfig=simulator.options(changed))
        if olds["disks"][1].get("size") != news["disks"][1].get("size"):
            device = simulator.disks(vm)[news["disks"][1]["unitNumber"]]
            device.capacityInKB = int(news["disks"][1]["size"]) * 2**20
            _reconfigure(vm, deviceChange=[_device_change("edit", device)])
        if restart:
            finish(vm.PowerOnVM_Task())

    def _vm(self, identity):
        return self.content.searchIndex.FindByUuid(None, identity, True)

    def _object(self, kind, identity):
        return kind(identity, self.content.rootFolder._stub)


def _transports(template):
    return simulator.extra_config(template).get(simulator.TRANSPORTS, "").split()


def _reconfigure(vm, **changes):
    finish(vm.ReconfigVM_Task(vim.vm.ConfigSpec(**changes)))


def _device_change(operation, device):
    return vim.vm.device.VirtualDeviceSpec(operation=operation, device=device)


def _plain(struct):
    return json_format.MessageToDict(struct)


def _kind(request):
    return request.urn.split("::")[2].rpartition(":")[2]


if __name__ == "__main__":
    grpc_server = grpc.server(futures.ThreadPoolExecutor(16))
    proto.add_ResourceProviderServicer_to_server(Provider(), grpc_server)
    port = grpc_server.add_insecure_port("127.0.0.1:0")
    grpc_server.start()
    print(port, flush=True)
    grpc_server.wait_for_termination()
