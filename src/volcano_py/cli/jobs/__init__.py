"""The verbs of `volcano-py job`. A job is whatever owns a gang, be it a Volcano Job or not."""
