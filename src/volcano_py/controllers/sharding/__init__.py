"""The role sharding: divides the nodes among the replicas of the schedulers."""
