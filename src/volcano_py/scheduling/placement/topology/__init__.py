"""Chooses the network domains for a gang and for its subgroups."""
