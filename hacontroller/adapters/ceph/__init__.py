"""The Ceph port, on librados. docs/ceph.md lists the behaviours that it relies on."""
