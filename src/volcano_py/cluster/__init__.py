"""Internal. The scheduler's cache of the cluster, with trials that undo themselves."""
