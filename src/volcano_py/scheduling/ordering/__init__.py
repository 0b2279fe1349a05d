"""The order in which a session serves the waiting gangs."""
