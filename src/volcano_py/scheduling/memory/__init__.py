"""What a scheduler remembers from one session to the next, besides the cache and the plugins.

That is the back-offs, the table of possible victims, and the gangs that await an eviction plan.
"""
