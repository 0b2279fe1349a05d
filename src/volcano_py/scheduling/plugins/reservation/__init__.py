"""The plugin `reservation`: holds room for gangs that have waited too long."""
