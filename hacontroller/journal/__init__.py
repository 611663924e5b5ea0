"""Reading and writing the records in etcd."""
