"""The demo: the same two jobs under kube-scheduler and under volcano-py."""
