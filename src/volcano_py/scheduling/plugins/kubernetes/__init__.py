"""Kubernetes' own placement rules: the plugins `predicates` and `nodeorder`."""
