"""The agent, with a store that takes 100 ms a request. Its first argument is the bundle."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any


def _slowed(call: Callable[..., Any]) -> Callable[..., Any]:
    def slow(*arguments: Any, **options: Any) -> Any:
        time.sleep(0.1)
        return call(*arguments, **options)

    return slow


if __name__ == "__main__":
    sys.path[0] = sys.argv.pop(1)
    from etcd_bootstrap.__main__ import main
    from etcd_bootstrap.stores.directory import DirectoryStore

    for name in ("read", "write", "swap", "entries", "delete", "upload", "download"):
        setattr(DirectoryStore, name, _slowed(getattr(DirectoryStore, name)))
    sys.exit(main())
