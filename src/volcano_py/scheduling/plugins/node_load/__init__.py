"""The plugins that act on the nodes' measured load: `usage` and `rescheduling`."""
