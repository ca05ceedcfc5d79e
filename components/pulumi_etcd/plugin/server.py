"""The plugin's process. It declares the clusters, and is the provider of our own resources."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import json
import logging
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc  # type: ignore[import-untyped]
import pulumi
from google.protobuf import empty_pb2  # type: ignore[import-untyped]
from pulumi.runtime import proto
from pulumi.runtime.proto import provider_pb2_grpc

from pulumi_etcd.plugin import clusters, schema, wire
from pulumi_etcd.plugin.spelling import camel, respell
from pulumi_etcd.resources import kinds
from pulumi_etcd.resources.provider import Provider

_THREADS = 256
"""A cluster occupies one thread while its resources are made, and those need threads too."""
_LARGEST_MESSAGE = 400 * 2**20
"""The engine's own limit."""


def _call(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any, Any], Any]:
    """Wrap a gRPC method, so that it runs in a fresh context and its errors are respelled."""

    @functools.wraps(method)
    def answer(self: Any, request: Any, context: Any) -> Any:
        try:
            # Pulumi's SDK keeps its settings in context variables, and threads are reused.
            return contextvars.Context().run(method, self, request)
        except pulumi.RunError as error:
            context.abort(grpc.StatusCode.UNKNOWN, respell(str(error)))
        except Exception:
            context.abort(grpc.StatusCode.UNKNOWN, respell(traceback.format_exc()))

    return answer


def _provider(request: Any) -> Provider:
    """Return the provider for the resource type in the request's URN."""
    found: Provider = kinds.load(request.urn.split("::")[2].rpartition(":")[2])
    return found


def _props(struct: Any) -> Any:
    return wire.plain(wire.load(struct))


class Plugin(provider_pb2_grpc.ResourceProviderServicer):
    def __init__(self, engine: str) -> None:
        self._engine = engine
        self._this_provider: dict[str, str] = {}

    @_call
    def GetPluginInfo(self, request: Any) -> Any:
        return proto.PluginInfo(version=schema.version())

    @_call
    def GetSchema(self, request: Any) -> Any:
        return proto.GetSchemaResponse(schema=json.dumps(schema.schema()))

    @_call
    def Configure(self, request: Any) -> Any:
        # Our resources must name this very provider instance. The engine has no other way to find a
        # plugin that was added from git.
        if request.urn and request.id:
            self._this_provider["reference"] = f"{request.urn}::{request.id}"
        elif version := _props(request.args).get("version"):
            self._this_provider["version"] = version
        return proto.ConfigureResponse(acceptSecrets=True, acceptOutputs=True)

    @_call
    def Cancel(self, request: Any) -> Any:
        return empty_pb2.Empty()

    @_call
    def Construct(self, request: Any) -> Any:
        return clusters.construct(request, self._engine, self._this_provider)

    @_call
    def Check(self, request: Any) -> Any:
        result = _provider(request).check(_props(request.olds), _props(request.news))
        return proto.CheckResponse(
            inputs=wire.dump(result.inputs, wire.load(request.news)),
            failures=[
                proto.CheckFailure(property=camel(failure.property), reason=respell(failure.reason))
                for failure in result.failures
            ],
        )

    @_call
    def Diff(self, request: Any) -> Any:
        result = _provider(request).diff(request.id, _props(request.olds), _props(request.news))
        changes = {None: "DIFF_UNKNOWN", True: "DIFF_SOME", False: "DIFF_NONE"}[result.changes]
        return proto.DiffResponse(
            changes=proto.DiffResponse.DiffChanges.Value(changes),
            replaces=result.replaces,
            deleteBeforeReplace=bool(result.delete_before_replace),
        )

    @_call
    def Create(self, request: Any) -> Any:
        result = _provider(request).create(_props(request.properties))
        outputs = wire.dump(result.outs or {}, wire.load(request.properties))
        return proto.CreateResponse(id=result.id, properties=outputs)

    @_call
    def Read(self, request: Any) -> Any:
        result = _provider(request).read(request.id, _props(request.properties))
        outputs = wire.dump(result.outs or {}, wire.load(request.properties))
        return proto.ReadResponse(id=result.id or "", properties=outputs)

    @_call
    def Update(self, request: Any) -> Any:
        result = _provider(request).update(request.id, _props(request.olds), _props(request.news))
        return proto.UpdateResponse(
            properties=wire.dump(result.outs or {}, wire.load(request.news))
        )

    @_call
    def Delete(self, request: Any) -> Any:
        _provider(request).delete(request.id, _props(request.properties))
        return empty_pb2.Empty()


def main() -> None:
    """Serve the plugin. The last argument is the engine's address, and any others set logging."""
    if len(sys.argv) < 2:
        sys.exit("This is a plugin, which Pulumi starts by itself: see docs/languages.md.")
    # After one error, asyncio would report every Output that waited on it.
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)
    options = [("grpc.max_receive_message_length", _LARGEST_MESSAGE)]
    server = grpc.server(ThreadPoolExecutor(_THREADS), options=options)
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(Plugin(sys.argv[-1]), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.wait_for_termination()
