"""Finds the node that Prometheus means by its label `instance`."""

from collections import Counter

from volcano_py.api.kinds import Change
from volcano_py.api.node import NodeObject
from volcano_py.scheduling.plugins.node_load.source import Samples


class NodeAddresses:
    def __init__(self) -> None:
        self._of_node: dict[str, set[str]] = {}

    def apply(self, change: Change[NodeObject]) -> None:
        if node := change.object:
            self._of_node[change.key] = {each.address for each in node.status.addresses}
        else:
            self._of_node.pop(change.key, None)

    def by_node(self, by_instance: Samples) -> Samples:
        """An address that several nodes share, as behind NAT, stands for none of them."""
        owned = [(address, node) for node, own in self._of_node.items() for address in own]
        owners = Counter(address for address, _ in owned)
        nodes = {address: node for address, node in owned if owners[address] == 1}
        nodes |= {node: node for node in self._of_node}
        by_host = {_host(instance): sample for instance, sample in sorted(by_instance.items())}
        return {nodes[host]: sample for host, sample in by_host.items() if host in nodes}


def _host(instance: str) -> str:
    """Cut off the port. An IPv6 address has one only after brackets."""
    if instance.startswith("["):
        return instance[1:].partition("]")[0]
    return instance.partition(":")[0] if instance.count(":") == 1 else instance
