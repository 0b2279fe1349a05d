"""Writes what the scheduler knows to PodGroups, pods, Queues and Events."""
