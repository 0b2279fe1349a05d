"""Whatever a parser of ours is given, it answers or raises its one documented error."""

import asyncio
import contextlib
import json
import math
import re
from fractions import Fraction
from pathlib import Path

import click
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fabric_server import FabricServer, host_port, switch_port
from tests.job_manifests import job, stored_job, task
from tests.unit.support.explaining import snapshot_of
from tests.unit.support.fuzzing import damaged, mutated, spliced
from tests.unit.support.sim import OWNER, Sim, topology_sim
from tests.unit.support.topology import hard
from volcano_py.api import keys
from volcano_py.api.devices import ResourceSlice
from volcano_py.api.duration import parse_duration
from volcano_py.api.hypernode import DNS_SUBDOMAIN, HyperNode
from volcano_py.api.namespace_queue import parent_identity, queue_identity
from volcano_py.api.pod import PodObject
from volcano_py.api.quantity import MAX_AMOUNT, format_amount, parse_amount
from volcano_py.cli.commands import run, sandbox
from volcano_py.cluster.supplies.devices.cel import CelSelector, SelectorError
from volcano_py.cluster.supplies.devices.device import Device
from volcano_py.cluster.topology.members import Links
from volcano_py.controllers.job.admission import own_problems
from volcano_py.controllers.job.group import build_group
from volcano_py.controllers.job.observed import member_of
from volcano_py.controllers.job.plugins import load_plugins
from volcano_py.controllers.job.pods import build_pod
from volcano_py.controllers.sharding import settings as sharding
from volcano_py.controllers.topology.settings import enabled_sources
from volcano_py.controllers.topology.sources import discoverers
from volcano_py.errors import UserError
from volcano_py.explanation.manifests import read_manifests
from volcano_py.explanation.rehearsal import Rehearsal
from volcano_py.explanation.submission import Submission
from volcano_py.runtime.binding import claim_protobuf
from volcano_py.sandbox import manifests
from volcano_py.sandbox.devices import DRIVER, gpu_slice
from volcano_py.sandbox.kubelet import script
from volcano_py.scheduling.config import parse_config
from volcano_py.scheduling.plugins.fairshare.usage_history import NewerFormat, UsageHistory
from volcano_py.simulation import snapshot
from volcano_py.simulation.simulated_cluster import read_nodes, read_weights
from volcano_py.simulation.trace import MAX_PODS, read_trace

EXAMPLES = Path(__file__).parents[3] / "examples"
CONFIGS = [path.read_text() for path in sorted(EXAMPLES.rglob("*.conf"))]
EVERYTHING = (EXAMPLES / "gpu-cluster.conf").read_text()
(DISCOVERY,) = next(
    found["data"].values()
    for found in yaml.safe_load_all((EXAMPLES / "topology/discovery.yaml").read_text())
    if found["kind"] == "ConfigMap"
)
NUMBERS = spliced(*"019.-+eE_msh٣² \n", "Ki", "Ei", "ms", "µs", "inf", "nan", "9" * 5000)


@pytest.fixture(params=[1, pytest.param(25, marks=pytest.mark.long)], ids=["quick", "deep"])
def fuzz(request):
    def with_examples(examples, *strategies):
        repeated = settings(max_examples=examples * request.param)
        return lambda check: repeated(given(*strategies)(check))()

    return with_examples


def test_quantities(fuzz):
    @fuzz(100, st.sampled_from(["cpu", "memory"]), NUMBERS)
    def check(resource, text):
        try:
            amount = parse_amount(resource, text)
        except ValueError as error:
            assert "is not a quantity" in str(error)
        else:
            assert abs(amount) <= MAX_AMOUNT
            assert parse_amount(resource, format_amount(resource, amount)) == amount

    units = {"": 1, "m": Fraction(1, 1000), "k": 1000, "Gi": 2**30, "e-2": Fraction(1, 100)}

    @fuzz(50, st.decimals(0, 10**12, places=4), st.sampled_from(list(units)))
    def exact(number, unit):
        wanted = min(math.ceil(Fraction(number) * units[unit] * 1000), MAX_AMOUNT)
        assert parse_amount("cpu", f"{number:f}{unit}") == wanted


def test_durations(fuzz):
    @fuzz(100, NUMBERS)
    def check(text):
        try:
            assert 0 <= parse_duration(text) < math.inf
        except ValueError as error:
            assert "is not a duration" in str(error)


def test_no_reference_reaches_a_queue_of_another_namespace(fuzz):
    @fuzz(100, spliced("namespace/", "cluster/", "other/", "/", "q", "root", "..", "'"))
    def check(reference):
        for key in (queue_identity("own", reference), parent_identity("own", reference) or ""):
            assert "/" not in key or key.startswith(("own/", "'"))


def test_scheduler_configs(fuzz):
    trees = st.one_of([mutated(yaml.safe_load(text)) for text in CONFIGS]).map(yaml.safe_dump)

    @fuzz(40, trees | st.one_of([damaged(text) for text in CONFIGS]))
    def check(text):
        try:
            parse_config(text)
        except UserError as error:
            assert str(error).startswith("config:")
        else:
            sim = Sim(text if isinstance(text, str) else text.decode())
            sim.add_nodes(1, gpus=8)
            sim.add_gang("a", 2, gpus=5, minimum=1)
            assert len(sim.run()) <= 1


def test_sharding_configs(fuzz):
    band = {"name": "allocation-rate", "weight": 2, "arguments": {"maxCPUUtil": 0.5}}
    warmup = {"name": "warmup", "arguments": {"warmupLabel": "warm"}}
    config = yaml.safe_load(sharding.DEFAULT_CONFIG) | {"shardSyncPeriod": "30s"}
    config["schedulerConfigs"].append({"name": "own", "policies": [band, warmup]})
    texts = damaged(yaml.safe_dump(config)).map(lambda data: data.decode(errors="replace"))

    @fuzz(60, texts | mutated(config).map(yaml.safe_dump))
    def check(text):
        try:
            read = sharding.parse_config(text)
        except UserError as error:
            assert not re.search("tuple|instance of|dictionary|discriminator", str(error))
        else:
            assert 0 <= parse_duration(read.shard_sync_period) < math.inf
            for limit in (entry.limit for entry in read.scheduler_configs):
                assert 0 <= limit.min_nodes <= (limit.max_nodes or math.inf)


def test_discovery_configs(fuzz):
    texts = damaged(DISCOVERY).map(lambda data: data.decode(errors="replace"))

    @fuzz(40, texts | mutated(yaml.safe_load(DISCOVERY)).map(yaml.safe_dump))
    def check(text):
        with contextlib.suppress(UserError):
            if label := enabled_sources(text, ["label", "roce", "ufm"]).get("label"):
                discover("label", label.config or {})


def discover(source, config):
    """A source that answers gives valid HyperNodes."""
    login, nodes = {"username": "u", "password": "p"}, {"a": {"rack": "1"}, "b": {}}
    call = discoverers()[source](config=config, credentials=login, nodes=nodes, existing=[])
    found = [HyperNode.model_validate(manifest) for manifest in asyncio.run(call)]
    assert all(re.fullmatch(DNS_SUBDOMAIN, each.metadata.name) for each in found)
    assert not Links({each.metadata.name: each.spec for each in found}, nodes).faults


def test_discovery_replies(fuzz):
    ports = [host_port("a", "l1"), host_port("b", "l2"), switch_port("l1", "s")]
    ports += [switch_port("l2", "s"), switch_port("s", "l1")]
    cables = {"l1": ["a", "s"], "l2": ["b", "s"], "s": ["l1"]}
    switches = [{"name": s, "neighbors": [{"systemName": n} for n in cables[s]]} for s in cables]
    with FabricServer() as server:
        for source, reply in (("ufm", ports), ("roce", {"version": 1, "switches": switches})):

            @fuzz(25, st.just(source), mutated(reply) | damaged(json.dumps(reply)))
            def check(source, reply):
                server.reply = reply
                with contextlib.suppress(UserError):
                    discover(source, {"endpoint": server.url})


def test_annotations_never_stop_a_session_or_the_job_controller(fuzz):
    names = [value for name, value in vars(keys).items() if name.isupper() and "NAMES" not in name]
    values = NUMBERS | spliced("0001-01-01", "9999-12-31", "T23:59:59", "Z", "-23:59", "+23:59")

    @fuzz(20, values, st.sets(st.sampled_from([*names, keys.JOB_NAMESPACE]), min_size=1))
    def check(value, chosen):
        sim, annotations = Sim(EVERYTHING), dict.fromkeys(sorted(chosen), value)
        sim.add_nodes(1, gpus=8)
        sim.add_pod("placed", gpus=8, owner=True, annotations=annotations)
        sim.run()
        sim.add_pod("urgent", gpus=8, owner=True, annotations=annotations, spec={"priority": 9})
        sim.add_pod("plain", cpu=1)
        assert "plain" in sim.run(3600)

    @fuzz(50, NUMBERS)
    def version(text):
        metadata = {"name": "j-w-0", "annotations": {keys.JOB_VERSION: text}}
        pod = PodObject(metadata=metadata | {"ownerReferences": [OWNER | {"uid": "u"}]}, spec={})
        assert (member := member_of(pod, "j", "u")) is None or member.version >= 0


def test_a_job_with_no_problems_can_be_built(fuzz):
    container = {"env": [{"name": "RANK", "value": "1"}], "ports": [{"containerPort": 22}]}
    container |= {"resources": {"limits": {"cpu": "1"}}, "volumeMounts": [{"name": "v"}]}
    pod = {"volumes": [{"name": "v"}], "hostname": "h", "initContainers": [{"name": "i"}]}
    template = task(container=container, pod=pod, annotations={"a": "b"})["template"]
    plugins = st.sampled_from(["pytorch", "mpi", "tensorflow", "ray", "hcclrank", "ssh", "env"])
    flags = st.lists(spliced("--port", "--master", "--worker", "-", "=", "0", "1", "x"), max_size=2)

    @fuzz(80, mutated(template).filter(lambda t: isinstance(t, dict)), plugins, st.just([]) | flags)
    def check(template, plugin, arguments):
        job = stored_job(task("master", template=template), task(), plugins={plugin: arguments})
        if not own_problems(job):
            built = build_pod(job, job.spec.tasks[0], 0, "group", load_plugins(job))
            assert built["metadata"]["name"] == "train-master-0"
            assert build_group(job, lambda _: 0)["spec"]["minMember"] == 2


def test_device_selectors(fuzz):
    spec = ResourceSlice.model_validate(gpu_slice("n", 1, model="H100")).spec
    traits, own = Device.of(spec.devices[0], spec).traits, f'device.attributes["{DRIVER}"]'
    texts = NUMBERS.map(json.dumps) | st.just(f'"{"9" * 30}.0.0"') | st.just('"1.2.3-rc.1"')
    atoms = st.sampled_from(["1", "9223372036854775807", "true", "b'q'", "b'v\\xff'", own, "[1]"])
    atoms |= st.builds("{}({})".format, st.sampled_from(["quantity", "semver", "dyn"]), texts)
    forms = ["{}.add({})", "{}.sub({})", "{}.compareTo({})", "{} == {}", "{}[{}]", "{}.all(x, {})"]
    forms += ["{}.major()", "{}.asInteger()", "{}.sign()", "dyn({})", "{} > 0", "{{{}: {}}}"]
    expressions = st.recursive(
        atoms,
        lambda inner: st.builds(str.format, st.sampled_from(forms), inner, inner),
        max_leaves=5,
    )

    @fuzz(100, expressions | spliced(own, *"[]?().,'\"\\rx\0", "'''", "//", "all"))
    def check(expression):
        try:
            assert isinstance(CelSelector(expression).matches(traits), bool)
        except SelectorError as error:
            assert 0 < len(str(error)) < 200


def test_the_protobuf_editor(fuzz):
    # An envelope whose object has a name and a finalizer, then a fixed-width field and a spec.
    metadata, rest = b"\x0a\x01c\x72\x03old", b"\x29" + bytes(8) + b"\x12\x04{ } "
    stored = b"k8s\0\x12\x19\x0a\x08" + metadata + rest
    change = claim_protobuf.finalizers(["new"])
    wanted = b"k8s\0\x12\x1c" + rest + b"\x0a\x0b\x0a\x01c\x72\x03new\x32\x017"
    assert claim_protobuf.edited(stored, "7", change) == wanted

    @fuzz(100, damaged(stored) | st.binary().map(b"k8s\0".__add__))
    def check(data):
        try:
            once = claim_protobuf.edited(data, "7", change)
        except ValueError as error:
            assert "protobuf" in str(error)
        else:
            assert claim_protobuf.edited(once, "7", change) == once


def test_container_commands(fuzz):
    words = spliced("sh -c ", "sleep ", "exit ", "true", "false", ";", "&&", "\n", "\x1c", "1", ".")
    names = st.sampled_from([script.RUN_SECONDS, script.EXIT_CODE])

    @fuzz(100, st.lists(words | NUMBERS, max_size=3), st.dictionaries(names, NUMBERS, max_size=1))
    def check(command, annotations):
        try:
            seconds, exit_code = script.script_of(command, annotations)
            assert seconds >= 0 and 0 <= exit_code <= 255
        except ValueError as error:
            assert str(error).startswith(tuple(annotations))


def test_snapshots(fuzz, tmp_path):
    sim, path = topology_sim(), tmp_path / "snapshot.json"
    sim.add_tree(2)
    sim.add_job("placed", 1, hard(1))
    sim.run()
    sim.add_job("waiting", 2, hard(1))
    text = "".join(snapshot_of(sim).lines())

    @fuzz(60, mutated(json.loads(text)).map(lambda tree: json.dumps(tree).encode()) | damaged(text))
    def check(data):
        path.write_bytes(data)
        with contextlib.suppress(UserError):
            loaded = snapshot.load(path)
            assert all(len(p.binds) <= 3 for p in loaded.scheduler().session(loaded.taken) if p)


def test_manifests_of_a_dry_run(fuzz, tmp_path):
    sim, path = Sim(), tmp_path / "job.yaml"
    sim.add_nodes(1, gpus=8)
    pod = manifests.pod("single", cpu="1")
    template = {"metadata": {"labels": {"a": "b"}}, "spec": pod["spec"]}
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}}
    deployment["spec"] = {"replicas": 2, "template": template}
    queue = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue"}
    queue |= {"metadata": {"name": "default"}, "spec": {"capability": {"cpu": "4"}}}
    samples = [job(), pod, deployment, {"apiVersion": "v1", "kind": "List", "items": [queue, pod]}]
    trees = st.one_of([mutated(sample) for sample in samples]).map(yaml.safe_dump).map(str.encode)

    @fuzz(80, trees | damaged(yaml.safe_dump_all(samples[::2])))
    def check(data):
        path.write_bytes(data)
        with contextlib.suppress(UserError):
            submission = Submission(Rehearsal(snapshot_of(sim)), "team")
            assert submission.answers(read_manifests(path))


TRACES = [
    (EXAMPLES / "trace.csv").read_text(),
    "submit_time;duration;gpus\n17/03/2025 09:00;1-01:30:00;2\n18.03.2025;5.400,00;1\n",
    "timestamp,duration,num_gpus,cluster\n2017-10-02 00:01:00,9.0,32,a\n",
    "submit_time,duration_s,num_chips,num_nodes,tenant\n1000000,7.0,16,2,a\n",
    "cpu_milli,memory_mib,num_gpu,gpu_milli,creation_time,scheduled_time,deletion_time\n"
    "500,64,1,250,10,30,100\n",
]


@st.composite
def sheets(draw, sample):
    """A CSV file with damaged bytes, or with something like a number or a date in one cell."""
    cell = draw(st.sampled_from(list(re.finditer(r"[^,;\n]+", sample))))
    value = draw(NUMBERS | spliced("13/", "01/", "0001", "9999", "-12-31", " 23:59", ":59", "+23"))
    edited = sample[: cell.start()] + value + sample[cell.end() :]
    return draw(st.just(edited.encode()) | damaged(sample))


def test_traces(fuzz, tmp_path):
    path = tmp_path / "trace.csv"

    @fuzz(100, st.one_of([sheets(sample) for sample in TRACES]))
    def check(data):
        path.write_bytes(data)
        try:
            jobs = read_trace(path).jobs
        except UserError as error:
            assert str(error).startswith(f"{path}:")
        else:
            assert jobs[0].submit == 0
            assert all(j.duration > 0 and j.gpus >= 0 and 0 < j.pods <= MAX_PODS for j in jobs)


def test_lists_of_nodes_and_of_tenants(fuzz, tmp_path):
    path = tmp_path / "list.csv"

    @fuzz(30, sheets("sn,cpu_milli,memory_mib,gpu\na,8000,1024,2\nb,1,1,0\n"))
    def nodes(data):
        path.write_bytes(data)
        with contextlib.suppress(UserError):
            assert read_nodes(path).cluster().nodes.total["pods"] > 0

    @fuzz(30, sheets("tenant,weight\na,1\nb,20\n"))
    def tenants(data):
        path.write_bytes(data)
        with contextlib.suppress(UserError):
            assert all(weight >= 1 for weight in read_weights(path).values())


def test_stored_fair_share_history(fuzz):
    stored = {"version": 1, "lastCycle": "2026-01-05T09:00:00Z", "queues": {"q": {"team": 5}}}

    @fuzz(50, mutated(stored).map(json.dumps))
    def check(text):
        history = UsageHistory(3600)
        with contextlib.suppress(ValueError, NewerFormat):
            history.load(text, 1.8e9)
        assert all(0 <= used < math.inf for used in history.used.values())


@pytest.mark.parametrize("command", [run.command, sandbox.command], ids=lambda c: c.name)
def test_flags(fuzz, command):
    flags = [option.opts[0] for option in command.params if not option.is_flag]
    values = NUMBERS | spliced(*":/=,[]a", "batch", "NamespaceQueue", "true", "80", "a.b/c")

    @fuzz(80, st.sampled_from(flags), values.filter(lambda text: "\0" not in text))
    def check(flag, value):
        try:
            command.make_context(command.name, [f"{flag}={value}"])  # Parses, and runs nothing.
        except click.UsageError as error:
            assert flag in error.format_message()
        except UserError as error:
            assert "is not a valid name" in str(error)
