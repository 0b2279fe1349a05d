"""One test's view of a cluster."""

import itertools
import os
import re
import subprocess
import textwrap
import time
from functools import partial

import yaml

from tests.e2e.harness import forking
from tests.e2e.harness.waiting import eventually
from volcano_py.api.base import rfc3339
from volcano_py.api.keys import GROUP_NAME
from volcano_py.kube.client import MERGE_PATCH, STRATEGIC_PATCH
from volcano_py.sandbox import manifests
from volcano_py.sandbox.kubelet.health import DEAD, UNREACHABLE, UNTAINTED
from volcano_py.sandbox.kubelet.script import EXIT_CODE, RUN_SECONDS, STOP_SECONDS

_namespace_numbers = itertools.count(1)


class ClusterView:
    """Objects are plain dicts, and live in the test's own namespace unless one is named.

    A kind is a `Kind` or a name that kubectl takes: "pod", "pg", "vcjob", "jobs.batch".
    """

    def __init__(self, api, namespace, kubeconfig, programs):
        self.api = api
        self.namespace = namespace
        self.kubeconfig = kubeconfig
        self._programs = programs

    # Objects of any kind

    def create(self, *sources, **params):
        """Create dicts, lists of them and YAML text, in order. Give one object, or a list."""
        created = [self.api.create(self._placed(m), **params) for m in _manifests(sources)]
        return created[0] if len(created) == 1 else created

    def create_all(self, *sources):
        """Create many objects quickly, in no fixed order."""
        return self.api.create_all(map(self._placed, _manifests(sources)))

    def get(self, kind, name, namespace=None):
        return self.api.request("GET", self.path(kind, name, namespace))

    def find(self, kind, name, namespace=None):
        """Get an object, or None if there is none."""
        return self.api.run(self.api.client.find(self.path(kind, name, namespace)))

    def list(self, kind, labels="", namespace=None):
        """`labels` is a selector such as "app=web". An empty namespace means all."""
        return self.api.items(kind, self._or_own(namespace), labelSelector=labels)

    def names(self, kind, labels="", namespace=None):
        return {item["metadata"]["name"] for item in self.list(kind, labels, namespace)}

    def patch(self, kind, name, patch, namespace=None, *, subresource="", strategic=False):
        """Send a dict as a merge patch, or a list as a JSON patch."""
        content_type = STRATEGIC_PATCH if strategic else MERGE_PATCH
        if not isinstance(patch, dict):
            content_type = "application/json-patch+json"
        path = self.path(kind, name, namespace, subresource)
        return self.api.request("PATCH", path, patch, content_type=content_type)

    def annotate(self, kind, name, annotations, namespace=None):
        return self.patch(kind, name, {"metadata": {"annotations": annotations}}, namespace)

    def replace(self, manifest):
        manifest = self._placed(manifest)
        metadata = manifest["metadata"]
        path = self.path(self.api.kind_of(manifest), metadata["name"], metadata.get("namespace"))
        return self.api.request("PUT", path, manifest)

    def delete(self, kind, name, namespace=None, *, wait=False, **options):
        """Options are those of DeleteOptions, such as `gracePeriodSeconds`."""
        uid = self.get(kind, name, namespace)["metadata"]["uid"]
        options = {"propagationPolicy": "Background", **options}
        self.api.request("DELETE", self.path(kind, name, namespace), options)

        def gone():
            found = self.find(kind, name, namespace)
            return not found or found["metadata"]["uid"] != uid

        if wait:
            eventually(gone)

    def events(self, name=None, reason=None, namespace=None):
        """Give the Events about the object `name`. Those of cluster-scoped ones are in default."""
        wanted = {"involvedObject.name": name, "reason": reason}
        selector = ",".join(f"{field}={value}" for field, value in wanted.items() if value)
        return self.api.items("events", self._or_own(namespace), fieldSelector=selector)

    def path(self, kind, name="", namespace=None, subresource=""):
        return self.api.kind(kind).path(self._or_own(namespace), name, subresource)

    # Common objects

    def add_pod(self, name, **options):
        """See `manifests.pod`."""
        return self.create(manifests.pod(name, **options))

    def add_gang(self, name, size, **options):
        """See `manifests.gang`."""
        return self.create(manifests.gang(name, size, **options))

    def add_queue(self, name, **spec):
        typed = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue"}
        return self.create({**typed, "metadata": {"name": name}, "spec": spec})

    def add_priority_class(self, name, value, **fields):
        typed = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
        return self.create({**typed, "metadata": {"name": name}, "value": value, **fields})

    # Pods

    def pods(self, group=None, labels="", namespace=None):
        """Give pods by name: all, or the members of the PodGroup `group`."""
        return {
            pod["metadata"]["name"]: pod
            for pod in self.list("pods", labels, namespace)
            if group in (None, pod["metadata"].get("annotations", {}).get(GROUP_NAME))
        }

    def bound(self, *which, **pods):
        """Give the node of each bound pod. Takes the arguments of `pods`."""
        found = self.pods(*which, **pods).items()
        return {name: pod["spec"]["nodeName"] for name, pod in found if "nodeName" in pod["spec"]}

    def phases(self, *which, **pods):
        """Give the phase of each pod. Takes the arguments of `pods`."""
        return {name: pod["status"]["phase"] for name, pod in self.pods(*which, **pods).items()}

    def running(self, *which, **pods):
        """Give the names of the running pods. Takes the arguments of `pods`."""
        return {name for name, phase in self.phases(*which, **pods).items() if phase == "Running"}

    def condition(self, kind, name, type_, namespace=None):
        """Give an object's condition. Raises KeyError, which `eventually` waits out."""
        conditions = self.get(kind, name, namespace)["status"]["conditions"]
        return {condition["type"]: condition for condition in conditions}[type_]

    def bind(self, name, node, namespace=None):
        """Act as a scheduler."""
        binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": node}}
        self.api.request("POST", self.path("pod", name, namespace, "binding"), binding)

    def finish(self, *names, exit_code=0, namespace=None):
        """Make the containers of these pods exit now."""
        for name in names:
            self.annotate("pod", name, {RUN_SECONDS: "0", EXIT_CODE: str(exit_code)}, namespace)

    def release(self, *names, namespace=None):
        """Let pods go that `STOP_SECONDS: "infinity"` keeps terminating."""
        for name in names:
            self.annotate("pod", name, {STOP_SECONDS: "0"}, namespace)

    # Commands

    def run(self, *command, **options):
        """Run a program with KUBECONFIG set to an administrator in the test's namespace.

        Give the finished process. It must succeed, unless `check=False`.
        """
        return self._run(
            partial(subprocess.run, capture_output=True, text=True), command, **options
        )

    def kubectl(self, *arguments, **options):
        return self.run(self._programs / "kubectl", *arguments, **options)

    def cli(self, *arguments, **options):
        """Run volcano-py, as `kubectl` runs kubectl."""
        return self._run(forking.run, arguments, **options)

    def _run(self, runner, command, *, input=None, check=True, seconds=120):
        environment = {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.kubeconfig.parent / "kubectl-cache"),
        }
        done = runner(command, input=input or "", env=os.environ | environment, timeout=seconds)
        assert not (check and done.returncode), f"{command} failed:\n{done.stdout}{done.stderr}"
        return done

    def _or_own(self, namespace):
        return self.namespace if namespace is None else namespace

    def _placed(self, manifest):
        if not self.api.kind_of(manifest).namespaced:
            return manifest
        return manifest | {"metadata": {"namespace": self.namespace} | manifest["metadata"]}


class Cluster(ClusterView):
    """The view of a sandbox, in a new namespace."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        namespace = self.add_namespace()
        kubeconfig = sandbox.write_kubeconfig(
            f"{namespace}.kubeconfig", sandbox.token, namespace=namespace
        )
        super().__init__(sandbox.api, namespace, kubeconfig, sandbox.programs)
        self.allow_rejections = False
        """Set it in a test that expects a kubelet to reject a pod."""
        self._node_numbers = itertools.count()
        self._log_start = len(sandbox.kubelets.log)

    def add_namespace(self, labels=None):
        name = f"test-{next(_namespace_numbers)}"
        self.sandbox.add_namespace(name, labels)
        return name

    def add_nodes(self, count=1, **each_node):
        """Add node-0, node-1 and so on, and give their names. See `manifests.node`."""
        names = [f"node-{next(self._node_numbers)}" for _ in range(count)]
        self.create_all(manifests.node(name, **each_node) for name in names)
        return names

    def kill_node(self, name, *, seconds_ago=0, tainted=True):
        """Stop a node's kubelet, and return once the node is NotReady and tainted `unreachable`.

        Its pods stay Running but not Ready, and a deleted one stays Terminating. `seconds_ago`
        backdates the NoExecute taint's `timeAdded`, and `tainted=False` withholds that taint.
        """

        def die():
            node = self.get("node", name)
            taints = [t for t in node["spec"].get("taints", []) if t["key"] != UNREACHABLE]
            if tainted:
                added = rfc3339(time.time() - seconds_ago)
                taints.append({"key": UNREACHABLE, "effect": "NoExecute", "timeAdded": added})
            metadata = {
                "resourceVersion": node["metadata"]["resourceVersion"],
                "annotations": {DEAD: "true" if tainted else UNTAINTED},
            }
            return self.patch("node", name, {"metadata": metadata, "spec": {"taints": taints}})

        eventually(die)  # Again after a conflict.
        effects = {"NoSchedule", "NoExecute"} if tainted else {"NoSchedule"}
        eventually(lambda: self.node_health(name), ("Unknown", effects))

    def revive_node(self, name):
        """Return once the node is Ready. Its pods run on, and its deleted ones now go."""
        self.annotate("node", name, {DEAD: None})
        eventually(lambda: self.node_health(name), ("True", set()))

    def node_health(self, name):
        """Give the status of a node's Ready condition, and its `unreachable` taints' effects."""
        taints = self.get("node", name)["spec"].get("taints", [])
        effects = {taint["effect"] for taint in taints if taint["key"] == UNREACHABLE}
        return self.condition("node", name, "Ready")["status"], effects

    def rejections(self):
        """Give the kubelets' reason for each pod that they rejected in this test."""
        log = self.sandbox.kubelets.log[self._log_start :]
        return dict(re.findall(r"rejected [^/]+/(\S+): (.*)", log))


def _manifests(source):
    if isinstance(source, dict):
        yield source
    elif isinstance(source, str):
        yield from filter(None, yaml.safe_load_all(textwrap.dedent(source)))
    else:
        for part in source:
            yield from _manifests(part)
