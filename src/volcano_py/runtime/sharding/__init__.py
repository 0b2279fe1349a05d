"""A scheduler's part in sharding: it keeps to its NodeShard, and hands nodes over."""
