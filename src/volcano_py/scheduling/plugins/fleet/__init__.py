"""Plugins that keep gangs working while nodes fail, are repaired, and are serviced."""
