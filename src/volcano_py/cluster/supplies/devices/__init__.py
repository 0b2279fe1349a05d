"""Devices that pods get through ResourceClaims."""
