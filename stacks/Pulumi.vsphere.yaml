# The login comes from VSPHERE_SERVER, VSPHERE_USER and VSPHERE_PASSWORD. Put your own names here.
config:
  pulumi-etcd:size: 3
  pulumi-etcd:datacenter: dc-01
  pulumi-etcd:compute_cluster: cluster-01
  pulumi-etcd:datastores: [datastore-01]
  pulumi-etcd:network: VM Network
  pulumi-etcd:template: ubuntu-24.04
  pulumi-etcd:addresses: [10.0.0.11/24, 10.0.0.12/24, 10.0.0.13/24]
  pulumi-etcd:gateway: 10.0.0.1
  pulumi-etcd:dns_servers: [10.0.0.2]
  # A share that every VM mounts here. Or give a bucket, or false for no backups: docs/platforms.md.
  pulumi-etcd:store: { directory: /mnt/etcd }
