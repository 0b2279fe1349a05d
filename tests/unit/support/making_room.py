"""What the tests of eviction and reservation share."""

from tests.unit.support.sim import Sim
from volcano_py.api.builtin import PRIORITY_CLASS
from volcano_py.api.pod import POD


def config(*plugins, actions="preempt, reclaim", sharing="proportion", arguments="{}"):
    """Each of `plugins` is a name, or a name and its arguments."""
    entries = [p if isinstance(p, tuple) else (p, "{}") for p in plugins]
    listed = ["priority", "gang", "conformance", "overcommit", "predicates", "nodeorder", "binpack"]
    tier = [f"{{name: {name}, arguments: {given}}}" for name, given in entries]
    tier += [f"{{name: {name}}}" for name in (*listed, sharing)]
    evicting = [name.strip() for name in actions.split(",") if name.strip()]
    configurations = [f"{{name: {name}, arguments: {arguments}}}" for name in evicting[:1]]
    return (
        f"actions: {', '.join(['enqueue, allocate, backfill', *evicting])}\n"
        f"tiers: [plugins: [{', '.join(tier)}]]\n"
        f"configurations: [{', '.join(configurations)}]\n"
    )


class Contest(Sim):
    def submit(self, name, size=1, *, priority=0, group=(), **options):
        if (PRIORITY_CLASS, f"p{priority}") not in self.objects:
            self.put(PRIORITY_CLASS, f"p{priority}", value=priority)
        group = {"priorityClassName": f"p{priority}", **dict(group)}
        return self.add_gang(name, size, group=group, **{"owner": True} | options)

    def start(self, name, nodes, *, age=0, **options):
        """Add a gang that has run for `age` seconds, with a pod on each of `nodes`."""
        pods = self.submit(name, len(nodes), **options)
        for pod, node in zip(pods, nodes, strict=True):
            self.now -= age
            self.start_pod(pod, node)
            self.now += age
        return pods

    def let_victims_go(self, *, recreate=False):
        for name, pod in self.pods().items():
            if "deletionTimestamp" in pod["metadata"]:
                self.delete(POD, name)
                if recreate:
                    kept = ("labels", "annotations", "ownerReferences")
                    metadata = {key: pod["metadata"][key] for key in kept}
                    self.put(
                        POD,
                        name,
                        metadata=metadata,
                        spec=pod["spec"] | {"nodeName": ""},
                        status={"phase": "Pending"},
                    )
        return self.run(1)
