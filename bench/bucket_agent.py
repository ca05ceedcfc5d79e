"""The agent on `local`, with an S3 bucket as its store. Its first argument is the bundle."""

from __future__ import annotations

import sys

if __name__ == "__main__":
    sys.path[0] = sys.argv.pop(1)
    from etcd_bootstrap.__main__ import main
    from etcd_bootstrap.net.sigv4 import Credentials
    from etcd_bootstrap.platforms.local import Local
    from etcd_bootstrap.stores.s3 import S3Store

    def open_store(_: Local, url: str) -> S3Store:
        return S3Store(url, lambda: Credentials("bench", "bench"))

    setattr(Local, "open_store", open_store)  # noqa: B010
    sys.exit(main())
