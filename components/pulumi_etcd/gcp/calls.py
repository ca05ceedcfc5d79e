"""Clients of Google's APIs that log in as the operator does."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from etcd_bootstrap.net.gcp import Api
from pulumi_etcd.store.google_credentials import access_token


def api(service: str, login: Mapping[str, Any]) -> Api:
    return Api(service, functools.partial(access_token, login))
