"""The chart keeps Lease renewals out of the API server's queue for our binds."""

import asyncio

from tests.e2e.harness import eventually
from tests.e2e.harness.chart import NAMESPACE, RELEASE, render
from volcano_py.kube.credentials import Credentials
from volcano_py.kube.lease import LEASE


def test_a_renewal_has_the_priority_level_of_leader_elections(cluster, accounts):
    kubeconfig = cluster.sandbox.write_kubeconfig("renewing", accounts.token("batch"))
    credentials = Credentials(str(kubeconfig))
    level = cluster.get("prioritylevelconfiguration", "leader-election")["metadata"]["uid"]

    async def level_of(path):
        url = credentials.server + path
        async with credentials.session() as session, session.patch(url) as response:
            return response.headers["X-Kubernetes-PF-PriorityLevel-UID"]

    cluster.create(render()["FlowSchema", f"{RELEASE}-leases"])
    try:
        eventually(lambda: asyncio.run(level_of(LEASE.path(NAMESPACE, "volcano-py-batch"))), level)
        assert asyncio.run(level_of(cluster.path("pod", "any", NAMESPACE))) != level
    finally:
        cluster.delete("flowschema", f"{RELEASE}-leases")
