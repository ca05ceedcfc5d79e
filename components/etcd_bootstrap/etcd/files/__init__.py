"""All that knows etcd's insides: its log, its database, its raft messages and its tools."""
