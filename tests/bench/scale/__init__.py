"""The real daemon and real etcd, against a simulated cloud of thousands of hosts."""
