"""etcd: the journal's keys, the election and the heartbeats."""
