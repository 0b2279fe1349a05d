"""Keeps Queues and NamespaceQueues: their states, their status and their rules."""
