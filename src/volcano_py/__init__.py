"""A Kubernetes gang scheduler for AI clusters.

Only `volcano_py.plugin` is public. Every other module is internal and may change in any release.
"""
