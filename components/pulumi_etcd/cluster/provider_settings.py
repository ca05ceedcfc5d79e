"""Reading the settings of the provider that a component's children use."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import pulumi
from pulumi.runtime.config import is_config_secret

from pulumi_etcd.store.logins import SECRET


def provider_settings(
    parent: pulumi.Resource, package: str, keys: Mapping[str, str]
) -> dict[str, pulumi.Input[Any]]:
    """Return the settings of `parent`'s provider. `keys` maps our name for each to its config key.

    Settings that the provider takes from the environment are left out, and so stay out of the
    state.
    """
    provider, config = parent.get_provider(f"{package}:index:Provider"), pulumi.Config(package)
    found: dict[str, pulumi.Input[Any]] = {}
    for name, key in keys.items():
        if provider is not None:
            value = _setting(provider, package, key)
        elif key in SECRET or is_config_secret(config.full_key(key)):
            value = config.get_secret(key)
        else:
            value = config.get(key)
        if value is not None:
            found[name] = pulumi.Output.secret(value) if key in SECRET else value
    return found


def _setting(provider: pulumi.ProviderResource, package: str, key: str) -> Any:
    """Read one setting of an explicit provider.

    The SDKs expose a provider's settings only if they are text. The others are read back from the
    engine.
    """
    attribute = re.sub("([A-Z])", r"_\1", key).lower()
    if hasattr(type(provider), attribute):
        return getattr(provider, attribute)

    def stored(urn: str) -> Any:
        existing = pulumi.ResourceOptions(urn=urn)
        return vars(pulumi.ProviderResource(package, key, {key: None}, existing))[key]

    return provider.urn.apply(stored)
