"""Simulated kubelets: one process stands in for those of all nodes, and runs no container."""
