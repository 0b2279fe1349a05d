"""Which nodes a pod's PersistentVolumeClaims allow, and which volumes they get there."""
