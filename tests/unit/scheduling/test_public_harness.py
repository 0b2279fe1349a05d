"""The public harness, as a plugin's author uses it."""

from volcano_py.testing import Harness


def test_a_pod_has_a_refusal_only_while_it_waits():
    cluster = Harness()
    cluster.add_pod("pod", gpus=8)
    assert not cluster.run()
    assert cluster.refusal("pod")
    cluster.add_node("a", gpus=8)
    assert cluster.run() == {"pod": "a"}
    assert cluster.refusal("pod") is None
