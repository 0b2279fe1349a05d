"""The configs and the simulated cluster on which histories are played."""

from functools import cache

import yaml

from tests.unit.support.accounting import TrackedSim
from tests.unit.support.history import all_features
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.scheduling.config import parse_config

_RELIEF = {
    "name": "lowNodeUtilization",
    "params": {
        "thresholds": {"cpu": 20, "memory": 20},
        "targetThresholds": {"cpu": 60, "memory": 60},
    },
}
_parsed = cache(parse_config)


@cache
def every_plugin(sharing, autoscaling):
    """`sharing` is `proportion` or `capacity`, which exclude each other."""
    config = yaml.safe_load(all_features())
    first, second = (tier["plugins"] for tier in config["tiers"])
    plugins = {plugin["name"]: plugin for plugin in first + second}
    if sharing == "capacity":
        plugins["proportion"] |= {"name": "capacity", "arguments": {}}
    plugins["probation"]["arguments"] = {"probation.minAccelerators": 16}
    names = ["learned-run-times", "deviceshare", "fence", "gang-budget", "usage"]
    second += [{"name": name} for name in names + ["autoscaling"] * autoscaling]
    second.append({"name": "rescheduling", "arguments": {"strategies": [_RELIEF]}})
    # The plugins of measured load need an address, but only the runtime would call it.
    config["metrics"] = {"type": "prometheus", "address": "http://127.0.0.1:9090"}
    return yaml.safe_dump(config)


class World(TrackedSim):
    """A Sim that also bills usage and saves back-offs, as the runtime does beside the core."""

    def __init__(self, config):
        super().__init__(config, feature_gates=["NamespaceQueue"])

    def run(self, seconds=0):
        bound = super().run(seconds)
        for gang, retry in list(self.scheduler.retries.unsaved()):
            self.patch(POD_GROUP, gang.key, metadata={"annotations": retry.annotations})
        return bound

    def _parse(self, config):
        return _parsed(config)  # Parsing would take longer than the rest of a short history.
