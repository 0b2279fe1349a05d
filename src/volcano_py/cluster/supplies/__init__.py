"""What a pod needs besides its node's resources: devices and volumes."""
