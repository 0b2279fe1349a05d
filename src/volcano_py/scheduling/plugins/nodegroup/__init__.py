"""The plugin `nodegroup`: ties queues to groups of nodes, with a limit in each group."""
