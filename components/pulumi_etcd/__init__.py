"""Pulumi components for etcd: import `aws`, `gcp`, `vsphere`, `static` or `local`."""

import sys

from pulumi_etcd import migrations

sys.meta_path.append(migrations.PickledModules())
