"""Specs of queues, and what is wrong with each, for both the schema's rules and Python's."""

GPU = "nvidia.com/gpu"
UNDESERVED, UNREACHABLE = "needs a deserved", "above the capability"


def spec(guarantee=None, deserved=None, capability=None):
    fields = {"guarantee": guarantee and {"resource": guarantee}}
    fields |= {"deserved": deserved, "capability": capability}
    return {field: value for field, value in fields.items() if value is not None}


CASES = [
    (spec(), None),
    (spec({}, {}, {}), None),
    (spec({GPU: 2}, {GPU: "2"}, {GPU: 2}), None),
    (spec({GPU: 0}), None),
    (spec({GPU: 1}), UNDESERVED),
    (spec({GPU: 1}, {"cpu": 9}), UNDESERVED),
    (spec({GPU: "10"}, {GPU: "9"}), UNDESERVED),
    (spec({"cpu": "500m"}, {"cpu": ".5"}, {"cpu": "+1."}), None),
    (spec({"cpu": "1001m"}, {"cpu": 1}), UNDESERVED),
    (spec({"memory": "1G"}, {"memory": "1Gi"}, {"memory": "1024Mi"}), None),
    (spec(None, {"memory": "1Gi"}, {"memory": "1e9"}), UNREACHABLE),
    (spec(None, {GPU: 9}, {"cpu": 1}), None),
    (spec(None, {"cpu": 1, GPU: 3}, {"cpu": 1, GPU: 2}), UNREACHABLE),
    (spec(None, {"cpu": 1, "memory": 1}, {"cpu": 0, "memory": "0Gi"}), None),
    (spec(None, {GPU: 1}, {GPU: 0}), UNREACHABLE),
]
