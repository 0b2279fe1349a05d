"""What the tests of eviction and reservation share."""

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


class EvictionSteps:
    def submit(self, name, size=1, *, priority=0, **options):
        """Add a gang with a priority, whose pods have a controller."""
        return self.add_gang(name, size, priority=priority, **{"owner": True} | options)

    def start(self, name, nodes, *, age=0, **options):
        """Add a gang that has run for `age` seconds, with a pod on each of `nodes`."""
        pods = self.submit(name, len(nodes), **options)
        for pod, node in zip(pods, nodes, strict=True):
            self.now -= age
            self.start_pod(pod, node)
            self.now += age
        return pods

    def let_victims_go(self, *, recreate=False):
        self.replace_terminating(recreate=recreate)
        return self.run(1)

    def replace_terminating(self, *, recreate=True):
        for name, pod in self.pods().items():
            if "deletionTimestamp" in pod["metadata"]:
                self.delete(POD, name)
                if recreate:
                    kept = ("labels", "annotations", "ownerReferences")
                    metadata = {key: pod["metadata"][key] for key in kept}
                    spec, status = pod["spec"] | {"nodeName": ""}, {"phase": "Pending"}
                    self.put(POD, name, metadata=metadata, spec=spec, status=status)
