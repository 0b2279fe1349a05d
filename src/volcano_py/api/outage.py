"""How Kubernetes marks a node that is down, and how we mark the pods and groups that it hurts."""

UNREACHABLE = "node.kubernetes.io/unreachable"
NOT_READY = "node.kubernetes.io/not-ready"
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
"""The taint by which an administrator vouches that a node is shut down."""

NODE_DOWN = "volcano.sh/NodeDown"
"""A pod condition, true while the pod's node is down. Its message says what happens next."""
WAITING_FOR_NODE = "WaitingForNode"
"""That condition's reason while the pod still counts as a member of its gang."""
NODE_LOST = "NodeLost"
"""That condition's reason once the pod no longer counts."""

MEMBER_LOST = "scheduling.volcano.sh/member-lost"
"""An annotation on a PodGroup that is short of a lost member. It names the pod and the node."""
MEMBER_LOST_AT = "scheduling.volcano.sh/member-lost-at"
"""Beside it, the time of the loss."""

REMEDY = f"the node coming back or, once it is shut down, the taint {OUT_OF_SERVICE} on it"
