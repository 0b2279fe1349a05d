"""Nodes as numpy columns, and the indexes that match pods against them."""
