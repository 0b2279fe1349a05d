import contextlib
import re
import shlex
import time
from pathlib import Path

import click

from volcano_py.api.quantity import CPU, MEMORY, parse_amount
from volcano_py.sandbox import devices, manifests
from volcano_py.sandbox.control_plane import Sandbox
from volcano_py.sandbox.interrupts import interrupt_on_termination
from volcano_py.sandbox.network import racks_and_spines
from volcano_py.sandbox.operator_process import OperatorProcess
from volcano_py.sandbox.process import LOOPBACK
from volcano_py.schedulers.config_file import ConfigFile

_RESOURCE_NAME = r"[a-z0-9][-a-z0-9.]*/\w[-\w.]*|pods|ephemeral-storage|hugepages-\w+"

_INSTRUCTIONS = """\
The sandbox is ready: {nodes} simulated nodes, each with {resources}.
To use it, in another terminal:

  export KUBECONFIG={kubeconfig}
  export PATH={programs}:"$PATH"
  kubectl get nodes
  kubectl run hello --image=busybox --restart=Never \\
    --overrides='{{"spec": {{"schedulerName": "volcano-py"}}}}' -- sleep 30
  kubectl get pods,podgroups,queues -o wide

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
    "--scheduler-conf",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Volcano's scheduler config; reloaded live.",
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
    scheduler_conf: Path | None,
) -> None:
    """Run a local cluster with simulated nodes, scheduled by volcano-py."""
    if shared_devices and not device_count:
        raise click.UsageError("--shared-devices needs --devices")
    capacity = {CPU: cpu, MEMORY: memory, **dict(resources)}
    names = [f"node-{number}" for number in range(nodes)]
    hypernodes = racks_and_spines(names, racks, spines)
    flags = [f"--scheduler-conf={scheduler_conf}"] if scheduler_conf else []
    ConfigFile(scheduler_conf)  # Refuses a bad one before anything has started.
    interrupt_on_termination()
    click.echo("Starting the control plane...", err=True)
    with contextlib.suppress(KeyboardInterrupt), Sandbox() as sandbox:
        operator = OperatorProcess(sandbox, *flags).start(wait=False)
        sandbox.kube_scheduler.start(wait=False)
        sandbox.api.create_all(manifests.node(name, resources=capacity) for name in names)
        sandbox.api.create_all(hypernodes)
        if device_count:
            sandbox.api.create(devices.device_class())
            sandbox.api.create_all(
                devices.gpu_slice(name, device_count, shared=shared_devices) for name in names
            )
        sandbox.start_cluster()
        operator.wait_until_ready()
        click.echo(
            _INSTRUCTIONS.format(
                nodes=nodes,
                resources=", ".join(f"{name}={amount}" for name, amount in capacity.items()),
                kubeconfig=shlex.quote(str(sandbox.kubeconfig)),
                programs=shlex.quote(str(sandbox.programs)),
                log=operator.log_file,
                address=f"{LOOPBACK}:{operator.port}",
            )
        )
        while True:
            sandbox.check()
            time.sleep(0.5)
