import contextlib
import os
import re
import shlex
import time
from pathlib import Path

import click
import yaml

from volcano_py.api.base import Json
from volcano_py.api.keys import GPU_MODEL
from volcano_py.api.namespace_queue import FEATURE_GATE
from volcano_py.api.quantity import CPU, MEMORY, parse_amount
from volcano_py.api.queue import DEFAULT_QUEUE, QUEUE
from volcano_py.errors import suggest
from volcano_py.operator.options import FEATURE_GATES
from volcano_py.runtime.config_file import ConfigFile
from volcano_py.sandbox import devices, manifests, tools
from volcano_py.sandbox.control_plane import DEVICES_SINCE, Sandbox
from volcano_py.sandbox.dashboard_process import DashboardProcess
from volcano_py.sandbox.interrupts import interrupt_on_termination
from volcano_py.sandbox.kubelet.health import DEAD
from volcano_py.sandbox.kubelet.script import LIFELIKE, Pace
from volcano_py.sandbox.network import racks_and_spines
from volcano_py.sandbox.node_set import GpuModel, NodeSet
from volcano_py.sandbox.operator_process import OperatorProcess
from volcano_py.sandbox.process import LOOPBACK, free_port
from volcano_py.sandbox.webhook import register_webhook
from volcano_py.simulation.presets import presets

_RESOURCE_NAME = r"[a-z0-9][-a-z0-9.]*/\w[-\w.]*|pods|ephemeral-storage|hugepages-\w+"
_LABEL_VALUE = r"[a-zA-Z0-9]([-a-zA-Z0-9_.]{0,61}[a-zA-Z0-9])?"
_LABEL_KEY = rf"([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_LABEL_VALUE}"

_INSTRUCTIONS = """\
The sandbox is ready: {nodes} simulated nodes, each with {resources}.
To use it, in another terminal:

  export KUBECONFIG={kubeconfig}
  export PATH={programs}:"$PATH"
  export VOLCANO_PY_SCHEDULER_CONF={config}
  kubectl get nodes
  kubectl run hello --image=busybox --restart=Never \\
    --overrides='{{"spec": {{"schedulerName": "volcano-py"}}}}' -- sleep 30
  kubectl get pods,podgroups,queues -o wide

Dashboard:     {dashboard}
Kill a node:   kubectl annotate node node-0 {dead}=true
Scheduler log: {log}
Metrics:       http://{address}/metrics
Press Ctrl-C to stop it and discard its state."""


def _quantity(text: str) -> str:
    if parse_amount("", text) < 0:
        raise ValueError(f"{text!r} is negative")
    return text.strip()


def _resource(text: str) -> tuple[str, str]:
    name, equals, amount = text.partition("=")
    if name in (CPU, MEMORY):
        raise ValueError(f"set {name} with --{name}")
    if not equals or not re.fullmatch(_RESOURCE_NAME, name):
        raise ValueError(f"{text!r} is not DOMAIN/NAME=QUANTITY, such as {manifests.GPU}=8")
    if parse_amount(CPU, amount) % 1000:  # Read as CPU, it is in thousandths.
        raise ValueError(f"{name} comes only in whole units, not {amount}")
    return name, _quantity(amount)


def _node_label(text: str) -> tuple[str, list[str]]:
    key, equals, listed = text.partition("=")
    if not equals or not re.fullmatch(_LABEL_KEY, key):
        raise ValueError(f"{text!r} is not KEY=VALUE, such as pool=training")
    return key, [value and _label_value(value) for value in listed.split(",")]


def _gpu_model(text: str) -> GpuModel:
    name, equals, memory = text.partition("=")
    return GpuModel(_label_value(name), _quantity(memory) if equals else devices.MEMORY)


def _label_value(text: str) -> str:
    if not re.fullmatch(_LABEL_VALUE, text):
        raise ValueError(f"{text!r} is not up to 63 letters and digits, with -, _ or . between")
    return text


def _seconds(text: str) -> float:
    if not (seconds := float(text)) >= 0:  # Also refuses NaN.
        raise ValueError(f"{text!r} is not a time such as 0, 0.5 or 30")
    return seconds


def _feature_gates(text: str) -> dict[str, bool]:
    """Only the API server knows the names of Kubernetes' gates, so it is left to judge them."""
    gates = {}
    for setting in filter(None, map(str.strip, text.split(","))):
        if not (found := re.fullmatch(r"(\w+)=(true|false)", setting, re.IGNORECASE)):
            raise ValueError(f"{setting!r} is not NAME=true or NAME=false")
        gates[found[1]] = found[2].lower() == "true"
    return gates


@click.command("sandbox", context_settings={"show_default": True})
@click.option("--nodes", type=click.IntRange(0, 100_000), default=4, help="How many to simulate.")
@click.option("--cpu", type=_quantity, default="64", metavar="QUANTITY", help="Of each node.")
@click.option("--memory", type=_quantity, default="512Gi", metavar="QUANTITY", help="Of each node.")
@click.option(
    "--resource",
    "resources",
    type=_resource,
    multiple=True,
    default=[f"{manifests.GPU}=8"],
    metavar="NAME=QUANTITY",
    help="An extended resource of each node. Repeatable.",
)
@click.option(
    "--devices",
    "device_count",
    type=click.IntRange(min=0, max=128),
    default=0,
    help=f"GPUs of each node to publish in a ResourceSlice, of the class {devices.DRIVER}.",
)
@click.option("--shared-devices", is_flag=True, help="Let claims share those GPUs by memory.")
@click.option(
    "--racks", type=click.IntRange(min=0), default=0, help="Tier-1 HyperNodes to share the nodes."
)
@click.option(
    "--spines", type=click.IntRange(min=0), default=0, help="Tier-2 HyperNodes to share the racks."
)
@click.option(
    "--node-label",
    "node_labels",
    type=_node_label,
    multiple=True,
    metavar="KEY=VALUE,...",
    help="A label of each node. Several values divide the nodes evenly. Repeatable.",
)
@click.option(
    "--gpu-model",
    "gpu_models",
    type=_gpu_model,
    multiple=True,
    metavar="NAME[=MEMORY]",
    help=f"Sets the label {GPU_MODEL}, and the model and memory of --devices. "
    "Repeat it to divide the nodes evenly.",
)
@click.option(
    "--start-seconds",
    type=_seconds,
    default=LIFELIKE.start_seconds,
    metavar="SECONDS",
    help="How long a bound pod takes to start.",
)
@click.option(
    "--stop-seconds",
    type=_seconds,
    default=LIFELIKE.stop_seconds,
    metavar="SECONDS",
    help="How long a deleted pod takes to stop, at most its grace period.",
)
@click.option(
    "--scheduler-conf",
    metavar="PRESET|FILE",
    default="default",
    help="A preset such as gpu-cluster, or a file that is reloaded live.",
)
@click.option(
    "--feature-gates",
    type=_feature_gates,
    default="",
    metavar="NAME=true,...",
    help=f"Those of volcano-py ({', '.join(FEATURE_GATES)}) and of Kubernetes.",
)
@click.option(
    "--kubernetes",
    default=tools.KUBERNETES_VERSION,
    metavar="VERSION|FOLDER",
    help="A version such as 1.30, or a folder that holds kube-apiserver and the others.",
)
def command(
    nodes: int,
    cpu: str,
    memory: str,
    resources: tuple[tuple[str, str], ...],
    device_count: int,
    shared_devices: bool,
    racks: int,
    spines: int,
    node_labels: tuple[tuple[str, list[str]], ...],
    gpu_models: tuple[GpuModel, ...],
    start_seconds: float,
    stop_seconds: float,
    scheduler_conf: str,
    feature_gates: dict[str, bool],
    kubernetes: str,
) -> None:
    """Run a local cluster with simulated nodes, scheduled by volcano-py."""
    if shared_devices and not device_count:
        raise click.UsageError("--shared-devices needs --devices")
    capacity = {CPU: cpu, MEMORY: memory, **dict(resources)}
    node_set = NodeSet(nodes, capacity, dict(node_labels), gpu_models, device_count, shared_devices)
    hypernodes = racks_and_spines(node_set.names, racks, spines)
    own_gates = [name for name in FEATURE_GATES if feature_gates.get(name)]
    config = _scheduler_config(scheduler_conf, namespace_queues=FEATURE_GATE in own_gates)
    interrupt_on_termination()
    click.echo("Starting the control plane...", err=True)
    with contextlib.suppress(KeyboardInterrupt):
        sandbox = Sandbox(
            kubernetes=kubernetes,
            feature_gates={n: on for n, on in feature_gates.items() if n not in FEATURE_GATES},
            pace=Pace(start_seconds, stop_seconds),
        )
        if device_count and sandbox.kubernetes.version < DEVICES_SINCE:
            raise click.UsageError("--devices needs Kubernetes 1.34 or later")
        with sandbox:
            if isinstance(config, str):
                text, config = config, sandbox.folder / "scheduler.conf"
                config.write_text(text)
            dashboard = DashboardProcess(
                sandbox, "--lazy", f"--scheduler-conf={config}", _gates_flag(own_gates)
            ).start(wait=False)
            operator = _start(sandbox, node_set.manifests() + hypernodes, config, own_gates)
            dashboard.wait_until_ready()
            click.echo(
                _INSTRUCTIONS.format(
                    nodes=nodes,
                    resources=", ".join(f"{name}={amount}" for name, amount in capacity.items()),
                    kubeconfig=shlex.quote(str(sandbox.kubeconfig)),
                    config=shlex.quote(str(config.resolve())),
                    programs=shlex.quote(str(sandbox.programs)),
                    dashboard=dashboard.address,
                    dead=DEAD,
                    log=operator.log_file,
                    address=f"{LOOPBACK}:{operator.port}",
                )
            )
            while True:
                sandbox.check()
                time.sleep(0.5)


def _scheduler_config(name: str, *, namespace_queues: bool) -> str | Path:
    """Give a preset's text or a file's path. A bad file is refused before anything has started."""
    known = presets()
    if name not in known:
        if not os.path.isfile(name):  # noqa: PTH113 (Path.is_file raises on too long a name)
            problem = f"the file or preset {name!r} does not exist; {suggest(name, known)}"
            raise click.BadParameter(problem, param_hint="--scheduler-conf")
        ConfigFile(Path(name))
        return Path(name)
    if not namespace_queues:
        return known[name]
    # NamespaceQueues need queues in a tree. The chart changes a preset in the same way.
    config = yaml.safe_load(known[name])
    for tier in config["tiers"]:
        for plugin in tier["plugins"]:
            if plugin["name"] == "proportion":
                plugin.pop("arguments", None)
            if plugin["name"] in ("proportion", "capacity"):
                plugin.update(name="capacity", enableHierarchy=True)
    return yaml.safe_dump(config)


def _gates_flag(gates: list[str]) -> str:
    return f"--feature-gates={','.join(f'{gate}=true' for gate in gates)}"


def _start(
    sandbox: Sandbox, objects: list[Json], config: Path, gates: list[str]
) -> OperatorProcess:
    """Start volcano-py and the rest of the cluster, and return once they are ready for work."""
    webhook_address = f"{LOOPBACK}:{free_port()}"
    operator = OperatorProcess(
        sandbox,
        "--roles=batch,controllers,webhook",
        f"--scheduler-conf={config}",
        _gates_flag(gates),
        f"--webhook-address={webhook_address}",
        f"--webhook-cert-dir={sandbox.certificate.parent}",
        kubeconfig=sandbox.write_kubeconfig("volcano-py.kubeconfig", sandbox.operator_token),
    ).start(wait=False)
    sandbox.kube_scheduler.start(wait=False)
    sandbox.api.create_all(objects)
    sandbox.start_cluster()
    operator.wait_until_ready()
    while not sandbox.api.answers(QUEUE.path_of(DEFAULT_QUEUE)):
        operator.check()
        time.sleep(0.05)
    register_webhook(sandbox, webhook_address)
    return operator
