"""The process: kopf wiring, roles, probes and logs."""
