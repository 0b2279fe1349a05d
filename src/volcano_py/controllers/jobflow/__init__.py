"""Runs JobFlows. `progress` decides, `steps` builds the Jobs, and `controller` sends requests."""
