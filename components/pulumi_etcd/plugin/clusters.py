"""Declares a cluster for a program in another language."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pulumi
from pulumi import provider
from pulumi.provider.server import ProviderServicer
from pulumi.resource import DependencyProviderResource, DependencyResource
from pulumi.runtime import settings, stack
from pulumi.runtime.proto import engine_pb2

from pulumi_etcd.plugin import translation, wire
from pulumi_etcd.plugin.fields import PLATFORMS, platform
from pulumi_etcd.plugin.shapes import PACKAGE, of_class
from pulumi_etcd.plugin.spelling import respell
from pulumi_etcd.resources.provider import PLUGIN_OPTIONS

_THREADS = 256
"""Each resource occupies a thread until the engine has made it, which for a gate takes minutes."""
_roots: dict[str, pulumi.Resource] = {}
"""A stand-in for each deployment's stack resource, by the address of its resource monitor. The
clusters of one stack find each other through their common root."""


def construct(request: Any, engine: str, this_provider: dict[str, str]) -> Any:
    """Declare the cluster that a Construct request asks for, and return the response.

    `this_provider` tells the engine how to find this process again. It has the provider's
    `reference`, or else its `version`.
    """
    # Each cluster has its own event loop, so that its look-ups never hold up another cluster.
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(_THREADS))
    try:
        return loop.run_until_complete(_construct(request, engine, this_provider))
    finally:
        loop.close()


async def _construct(request: Any, engine: str, this_provider: dict[str, str]) -> Any:
    servicer = _Servicer(_Cluster(request, this_provider), [], engine)
    response = await servicer._construct(request, None)
    # A check in an Output that nothing uses must fail the run too, as it does in Python.
    await stack.wait_for_rpcs()
    return response


class _Servicer(ProviderServicer):
    @staticmethod
    async def _construct_inputs(inputs: Any, input_dependencies: Any) -> dict[str, Any]:
        """Decode no inputs, because `_Cluster.construct` reads them from the request.

        Pulumi's own method would turn a whole mapping into an Output if it held one secret.
        """
        return {}


class _Cluster(provider.Provider):
    def __init__(self, request: Any, this_provider: dict[str, str]) -> None:
        super().__init__("")
        names = {f"{PACKAGE}:{name}:EtcdCluster": name for name in PLATFORMS}
        if request.type not in names:
            raise pulumi.RunError(f"there is no {request.type}. Choose from: {', '.join(names)}.")
        # Import the platform before Pulumi reads the options: a provider's settings are available
        # only if its SDK has been imported.
        self._module = platform(names[request.type])
        self._request, self._this_provider = request, this_provider

    def construct(
        self,
        name: str,
        resource_type: str,
        inputs: pulumi.Inputs,
        options: pulumi.ResourceOptions | None = None,
    ) -> provider.ConstructResult:
        request, this_provider = self._request, self._this_provider
        root = _roots.setdefault(request.monitorEndpoint, DependencyResource(request.parent))
        settings.set_root_resource(root)
        PLUGIN_OPTIONS.set(
            pulumi.ResourceOptions(provider=DependencyProviderResource(this_provider["reference"]))
            if "reference" in this_provider
            else pulumi.ResourceOptions(version=this_provider.get("version"))
        )
        _respell_warnings()
        args: dict[str, Any] = {}
        for key, value in wire.load(request.inputs).items():
            urns = set(request.inputDependencies[key].urns)
            args |= translation.argument(
                {key: value}, of_class(self._module.EtcdClusterArgs), urns=urns
            )
        cluster = self._module.EtcdCluster(name, args, options)
        outputs = translation.output(cluster.outputs, of_class(self._module.EtcdCluster))
        return provider.ConstructResult(cluster.urn, outputs)


def _respell_warnings() -> None:
    """Make messages that go to the engine spell arguments as the caller's language does."""
    engine: Any = settings.get_engine()
    send = engine.Log

    def log(request: Any) -> Any:
        if request.severity != engine_pb2.DEBUG:
            request.message = respell(request.message)
        return send(request)

    engine.Log = log
