"""The plugins that divide the cluster among queues: `capacity` and `proportion`."""
