"""Frees the room of gangs that are placed but cannot work, such as after the loss of a node."""
