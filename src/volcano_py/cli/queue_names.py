"""How queues are named on the command line: NAME for a Queue, NAMESPACE/NAME for the others."""

from volcano_py.api.base import split_key
from volcano_py.api.namespace_queue import IN_CLUSTER, IN_NAMESPACE
from volcano_py.api.queue import ROOT_QUEUE
from volcano_py.cli.kubectl import checked_name
from volcano_py.errors import UserError


def queue_key(text: str, namespace: str | None, context_namespace: str) -> str:
    """Also read a manifest's `namespace/NAME`, and a bare NAME with `namespace` from -n."""
    place, slash, name = text.rpartition("/")
    if f"{place}/" == IN_NAMESPACE:
        place = namespace or context_namespace
    elif not slash:
        if not namespace:
            return checked_name(name)
        place = namespace
    return f"{checked_name(place)}/{checked_name(name)}"


def workload_reference(text: str, namespace: str) -> str:
    """What a job in `namespace` writes to name the queue, in the spelling that Volcano reads."""
    place, name = split_key(queue_key(text, None, namespace))
    if place and place != namespace:
        raise UserError(f"the queue {text} takes work only from namespace {place}; pass -n {place}")
    return IN_NAMESPACE + name if place else name


def parent_reference(text: str, namespace: str) -> str:
    """What a queue of `namespace`, which is empty for a Queue, writes to name its parent."""
    place, name = split_key(queue_key(text.removeprefix(IN_CLUSTER), None, namespace or "default"))
    if place not in ("", namespace):
        others = f"a Queue or a queue of namespace {namespace}" if namespace else "a Queue"
        raise UserError(f"the parent must be {others}, and {text} is not")
    if namespace and not place and name == ROOT_QUEUE:
        raise UserError("a NamespaceQueue cannot stand directly below root")
    return IN_CLUSTER + name if namespace and not place else name
