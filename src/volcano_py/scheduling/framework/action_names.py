"""The names under which a config may list the two actions that evict for a waiting gang.

Volcano's gang actions add whole gangs as victims. We always consider those, so they are aliases.
"""

PREEMPT_ACTIONS = ("preempt", "gangpreempt")
RECLAIM_ACTIONS = ("reclaim", "gangreclaim")
