"""Sim's steps for nodes that fail, are repaired and are serviced."""

from volcano_py.api import keys
from volcano_py.api.base import rfc3339
from volcano_py.api.node import NODE
from volcano_py.api.podgroup import POD_GROUP

CHECKPOINTS = {keys.CHECKPOINTS_ON_TERMINATION: "true"}


def lasting(duration):
    return {keys.RUNNING_ESTIMATE: duration}


class FleetSteps:
    def break_node(self, *names, condition="GpuMemWatch", status="True"):
        seen = {"type": condition, "status": status, "reason": "DoubleBitError"}
        for name in names:
            conditions = [seen | {"lastTransitionTime": rfc3339(self.now)}]
            self.patch(NODE, name, status={"conditions": conditions})

    def mend_node(self, *names):
        self.break_node(*names, status="False")

    def annotate_node(self, name, key, value):
        self.patch(NODE, name, metadata={"annotations": {key: value}})

    def plan_maintenance(self, *names, after, lasting=3600):
        window = f"{rfc3339(self.now + after)}/{rfc3339(self.now + after + lasting)}"
        for name in names:
            self.annotate_node(name, keys.MAINTENANCE, window)

    def annotate_group(self, name, annotations):
        self.patch(POD_GROUP, name, metadata={"annotations": annotations})
