"""The role agent, without shards."""

from tests.e2e.harness import eventually, pod

AGENT = "volcano-py-agent"


def test_it_binds_its_pods_says_why_others_wait_and_warns_of_the_race(cluster, start_operator):
    cluster.add_nodes(1, gpus=2)
    agent = start_operator(f"--agent-namespace={cluster.namespace}", roles="agent")
    other = cluster.add_namespace()
    cluster.create(
        pod("ours", gpus=1, scheduler=AGENT),
        pod("by-volcanos-name", gpus=1, scheduler="agent-scheduler"),
        pod("late", gpus=1, scheduler=AGENT),
        pod("batch", cpu=1),
        pod("stranger", scheduler=AGENT, namespace=other),
    )

    eventually(lambda: cluster.condition("pod", "late", "PodScheduled")["reason"], "Unschedulable")
    refusal = eventually(lambda: cluster.condition("pod", "stranger", "PodScheduled", other))
    assert "--agent-namespace" in refusal["message"]
    assert set(cluster.bound()) == {"ours", "by-volcanos-name"}
    cluster.finish("ours")
    eventually(lambda: cluster.events("late", "Scheduled"))
    assert not cluster.names("pg")
    assert "races the batch scheduler" in agent.log
