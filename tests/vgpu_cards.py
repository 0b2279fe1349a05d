"""What HAMi's device plugin and its users write, and a check that reads only those objects."""

from collections import defaultdict

REGISTER = "volcano.sh/node-vgpu-register"
ASSIGNED = "volcano.sh/vgpu-ids-new"
TO_ALLOCATE = "volcano.sh/devices-to-allocate"
TIME = "volcano.sh/vgpu-time"
NUMBER, MEMORY, CORES = (f"volcano.sh/vgpu-{name}" for name in ("number", "memory", "cores"))


def card(uuid, *, slots=10, memory=16000, model="NVIDIA-Tesla T4", healthy=True, mode="hami-core"):
    return uuid, slots, memory, model, str(healthy).lower(), mode


def registration(cards):
    """The annotations and the allocatable resources of a node with these cards."""
    text = "".join(",".join(map(str, each)) + ":" for each in cards)
    slots, memory = (sum(each[field] for each in cards) for field in (1, 2))
    return {REGISTER: text}, {NUMBER: slots, MEMORY: memory, CORES: 100 * len(cards)}


def limits(number=1, memory=None, cores=None, percentage=None):
    named = {NUMBER: number, MEMORY: memory, CORES: cores, f"{MEMORY}-percentage": percentage}
    return {name: str(amount) for name, amount in named.items() if amount is not None}


def shares(pod, annotation=ASSIGNED):
    """The UUID, memory and cores of each."""
    text = pod["metadata"].get("annotations", {}).get(annotation, "")
    entries = (entry.split(",") for entry in text.replace(";", "").split(":") if entry)
    return [(uuid, int(memory), int(cores)) for uuid, _, memory, cores in entries]


def check_cards(node, pods):
    entries = node["metadata"]["annotations"][REGISTER].split(":")
    sizes = {fields[0]: fields[1:3] for fields in (entry.split(",") for entry in entries)}
    on_card = defaultdict(list)
    for pod in pods:
        here = pod["spec"].get("nodeName") == node["metadata"]["name"]
        if here and pod["status"]["phase"] not in ("Succeeded", "Failed"):
            for uuid, *amounts in shares(pod):
                on_card[uuid].append(amounts)
    for uuid, held in on_card.items():
        (slots, size), (memory, cores) = map(int, sizes[uuid]), zip(*held, strict=True)
        assert len(held) <= (1 if 100 in cores else slots), f"{uuid} has too many users: {held}"
        assert sum(memory) <= size, f"{uuid} lacks the memory for {held}"
        assert sum(cores) <= 100, f"{uuid} lacks the cores for {held}"
