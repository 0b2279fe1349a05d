"""A real local control plane with simulated kubelets."""
