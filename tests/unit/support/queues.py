"""Sim's short ways to set up queues and to ask the sharing plugin."""

from volcano_py.api.namespace_queue import NAMESPACE_QUEUE
from volcano_py.testing import GPU, resources


def config(sharing, *, nested=False, actions="enqueue, allocate, backfill", arguments="{}"):
    return f"""
        actions: "{actions}"
        tiers:
        - plugins: [{{name: priority}}, {{name: gang}}]
        - plugins:
          - name: overcommit
          - name: drf
          - name: predicates
          - {{name: {sharing}, enableHierarchy: {nested}, arguments: {arguments}}}
    """


def allotment(capability=None, deserved=None, guarantee=None, **others):
    """A queue's spec, in which a bare number is so many GPUs."""

    def listed(amount):
        return amount if isinstance(amount, dict) else resources(gpus=amount)

    amounts = {"capability": listed(capability), "deserved": listed(deserved)}
    return amounts | {"guarantee": {"resource": listed(guarantee)}, **others}


class QueueSteps:
    _submitted = 0

    @property
    def shares(self):
        return self.scheduler.policy.shares

    def allot(self, name, **spec):
        """A name with a slash makes a NamespaceQueue."""
        namespace, _, name = name.rpartition("/")
        if namespace:
            self.put(NAMESPACE_QUEUE, name, namespace, spec=allotment(**spec))
        else:
            self.add_queue(name, **allotment(**spec))

    def queue(self, name):
        return self.cluster.queues.by_name[name]

    def submit_to(self, queue, count=1, **each):
        """Add pods that are each a gang, of one GPU unless told, and give their keys."""
        namespace, _, name = queue.rpartition("/")
        each = {"gpus": 1, "namespace": namespace or "team"} | each
        reference = f"namespace/{name}" if namespace else name
        numbers = range(self._submitted, self._submitted + count)
        self._submitted += count
        names = [self.add_pod(f"p{n:03}", queue=reference, **each) for n in numbers]
        return [f"{each['namespace']}/{name}" for name in names]

    def hold(self, queue, count, **each):
        """Add pods that run already."""
        return self.submit_to(queue, count, node="n0", **each)

    def gpus(self, *queues):
        self.run()
        return [self.queue(name).allocated.get(GPU, 0) for name in queues]

    def may_reclaim(self, queue, gpus):
        self.run()
        probe = type("Claimant", (), {"queue": self.queue(queue)})()
        return self.shares.may_reclaim(probe, {GPU: gpus, "pods": 1})

    def may_give_up(self, victim, claimant, freed=None, request=None):
        self.run()
        one = {GPU: 1, "pods": 1}
        sides = self.queue(victim), freed or one, self.queue(claimant)
        return self.shares.may_give_up(*sides, request or one)
