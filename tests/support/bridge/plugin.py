"""Stands in for pulumi-resource-aws, -tls or -gcp, with the Terraform provider that it wraps.

python -m tests.support.bridge.plugin BINARY VERSION

With BRIDGE_EXPLAIN set, it prints what the provider finds changed. That includes secrets.
"""

from __future__ import annotations

import base64
import contextlib
import functools
import json
import os
import secrets
import signal
import sys
from concurrent import futures
from pathlib import Path

import grpc
import msgpack
from google.protobuf import empty_pb2, json_format
from pulumi.runtime import proto

from tests.support.bridge import mapping
from tests.support.bridge.terraform import UNKNOWN, Provider, Refused, errors, pack, unpack

STATE = "__terraform"
_ONLY_PULUMI = ("version", "pluginDownloadURL", "disableGlobalProjectWarning")
_NAME_FIELDS = {"aws_s3_bucket": "bucket"}


def _dict(struct):
    return json_format.MessageToDict(struct)


def _reported(method):
    @functools.wraps(method)
    def serve(self, request, context):
        try:
            return method(self, request)
        except Refused as error:
            context.abort(grpc.StatusCode.UNKNOWN, str(error))

    return serve


class Resource:
    """One resource's Terraform state, which rides in a secret output."""

    def __init__(self, provider, urn, outputs=None):
        self.provider = provider
        schema = mapping.schema(provider, "resource", urn.split("::")[2].split("$")[-1])
        self.type, self.fields = schema["name"], schema["fields"]
        self.name_field = _NAME_FIELDS.get(self.type, "name")
        self.state, self.private, self.identity = None, b"", b""
        if outputs is not None:
            stored = msgpack.unpackb(base64.b64decode(_dict(outputs)[STATE]))
            self.state, self.private, self.identity = stored

    def config(self, inputs, ignored=()):
        config = mapping.to_terraform(self.fields, _dict(inputs))
        for name in filter(None, (mapping.field_name(self.fields, key) for key in ignored)):
            config[name] = self.state[name]
        return config

    def call(self, method, identity_field, check=True, **fields):
        if self.identity:
            fields[identity_field] = {"identity_data": {"msgpack": self.identity}}
        return self.provider.call(method, check, type_name=self.type, **fields)

    def plan(self, config):
        return self.call(
            "PlanResourceChange",
            "prior_identity",
            prior_state=pack(self.state),
            proposed_new_state=pack(mapping.proposed(self.fields, self.state, config)),
            config=pack(config),
            prior_private=self.private,
        )

    def change(self, config, preview=False):
        plan = self.plan(config)
        if preview:
            return mapping.to_pulumi(self.fields, unpack(plan.planned_state))
        self.identity = plan.planned_identity.identity_data.msgpack
        return self.apply(config, unpack(plan.planned_state), plan.planned_private)

    def apply(self, config, planned, private):
        reply = self.call(
            "ApplyResourceChange",
            "planned_identity",
            prior_state=pack(self.state),
            planned_state=pack(planned),
            config=pack(config),
            planned_private=private,
        )
        return self.take(reply)

    def take(self, reply):
        """Adopt the state in a reply. Returns the outputs."""
        self.state = unpack(reply.new_state)
        if self.state is None:
            return {}
        for name, field in self.fields.items():
            # As Terraform does. A block that stayed null would be planned as unknown for ever.
            if self.state[name] is None and field.get("nesting") in ("list", "set"):
                self.state[name] = []
        stored = msgpack.packb(
            [self.state, reply.private, reply.new_identity.identity_data.msgpack]
        )
        hidden = mapping.secret(base64.b64encode(stored).decode())
        return {**mapping.to_pulumi(self.fields, self.state), STATE: hidden}

    @property
    def id(self):
        return (self.state.get("id") or self.type) if self.state else ""


class Plugin(proto.ResourceProviderServicer):
    def __init__(self, provider, version):
        self.provider, self.version = provider, version

    def GetPluginInfo(self, request, context):
        return proto.PluginInfo(version=self.version)

    def Cancel(self, request, context):
        return empty_pb2.Empty()

    def CheckConfig(self, request, context):
        return proto.CheckResponse(inputs=request.news)

    def DiffConfig(self, request, context):
        return proto.DiffResponse()

    @_reported
    def Configure(self, request):
        fields = self.provider.schema("provider")["fields"]
        given = {k: v for k, v in _dict(request.args).items() if k not in _ONLY_PULUMI}
        for key, value in given.items():
            if isinstance(value, dict) and value == mapping.secret(value.get("value")):
                given[key] = value = value["value"]
            # A provider's settings all arrive as text.
            if fields.get(mapping.field_name(fields, key), {}).get("type") != "string":
                with contextlib.suppress(ValueError, TypeError):
                    given[key] = json.loads(value)
        config = pack(mapping.to_terraform(fields, given))
        self.provider.call("Configure", terraform_version="1.9.0", config=config)
        return proto.ConfigureResponse(supportsPreview=True)

    @_reported
    def Invoke(self, request):
        schema = mapping.schema(self.provider, "data", request.tok)
        config = pack(mapping.to_terraform(schema["fields"], _dict(request.args)))
        reply = self.provider.call("ReadDataSource", type_name=schema["name"], config=config)
        result = mapping.to_pulumi(schema["fields"], unpack(reply.state))
        return proto.InvokeResponse(**{"return": result})

    @_reported
    def Check(self, request):
        resource, inputs = Resource(self.provider, request.urn), request.news
        name = resource.name_field
        named = name in inputs or f"{name}Prefix" in inputs
        if resource.fields.get(name, {}).get("settable") and not named:
            fresh = f"{request.urn.split('::')[-1]}-{secrets.token_hex(4)[:7]}"
            inputs[name] = _dict(request.olds).get(name, fresh)
            inputs["__defaults"] = [name]
        reply = self.provider.call(
            "ValidateResourceTypeConfig",
            check=False,
            type_name=resource.type,
            config=pack(resource.config(inputs)),
        )
        failures = [proto.CheckFailure(reason=reason) for reason in errors(reply)]
        return proto.CheckResponse(inputs=inputs, failures=failures)

    @_reported
    def Diff(self, request):
        resource = Resource(self.provider, request.urn, request.olds)
        plan = resource.plan(resource.config(request.news, request.ignoreChanges))
        planned = unpack(plan.planned_state)
        changed = [n for n in resource.fields if not mapping.same(resource.state[n], planned[n])]
        for name in changed if os.environ.get("BRIDGE_EXPLAIN") else ():
            was, now = resource.state[name], planned[name]
            print(f"{resource.type}.{name}: {was!r:.300} -> {now!r:.300}", file=sys.stderr)
        forced = {path.steps[0].attribute_name for path in plan.requires_replace}
        keys = {mapping.field_name(resource.fields, key): key for key in request.news}
        return proto.DiffResponse(
            changes=proto.DiffResponse.DIFF_SOME if changed else proto.DiffResponse.DIFF_NONE,
            diffs=[keys.get(n, n) for n in changed if n in keys or planned[n] != UNKNOWN],
            replaces=[keys.get(name, name) for name in changed if name in forced - {"id"}],
            # Two resources cannot have the name that the program chose.
            deleteBeforeReplace=resource.name_field in request.news
            and "__defaults" not in request.news,
        )

    @_reported
    def Create(self, request):
        resource = Resource(self.provider, request.urn)
        outputs = resource.change(resource.config(request.properties), request.preview)
        return proto.CreateResponse(id=resource.id, properties=outputs)

    @_reported
    def Update(self, request):
        resource = Resource(self.provider, request.urn, request.olds)
        config = resource.config(request.news, request.ignoreChanges)
        return proto.UpdateResponse(properties=resource.change(config, request.preview))

    @_reported
    def Read(self, request):
        resource = Resource(self.provider, request.urn, request.properties)
        reply = resource.call(
            "ReadResource",
            "current_identity",
            current_state=pack(resource.state),
            private=resource.private,
        )
        outputs = resource.take(reply)
        return proto.ReadResponse(id=resource.id, properties=outputs, inputs=request.inputs)

    @_reported
    def Delete(self, request):
        resource = Resource(self.provider, request.urn, request.properties)
        resource.apply(None, None, resource.private)
        return empty_pb2.Empty()


def main(binary, version):
    provider = Provider(Path(binary))
    try:
        server = grpc.server(futures.ThreadPoolExecutor(64))
        proto.add_ResourceProviderServicer_to_server(Plugin(provider, version), server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        print(port, flush=True)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        server.wait_for_termination()
    finally:
        provider.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
