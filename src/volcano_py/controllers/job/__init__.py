"""Runs Volcano Jobs.

`lifecycle` turns a Job and what is observed of it into its next status, and `work` turns a stored
status into the objects to create and delete. Both are pure, as is `reasons`, which says why a Job
waits. `controller` stores the status before it does the work, so a crash between any two requests
only delays the same outcome.
"""
