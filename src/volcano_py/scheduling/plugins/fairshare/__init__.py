"""The plugin `fairshare`: orders a queue's namespaces by what they used lately."""
