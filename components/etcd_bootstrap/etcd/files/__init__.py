"""All the code that depends on etcd's internals: its log, database, raft messages and tools."""
