"""Chooses a node for each pod of a gang, inside a trial that can be undone."""
