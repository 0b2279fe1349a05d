"""Kinds that a cluster may lack, such as Kubernetes' own PodGroup."""

import pytest

from volcano_py.api.cronjob import CRON_JOB
from volcano_py.api.native_group import NATIVE_GROUP
from volcano_py.cli.live import read_objects
from volcano_py.errors import UserError
from volcano_py.kube.client import Client
from volcano_py.kube.credentials import Credentials
from volcano_py.kube.informer import Informer


def test_a_role_needs_no_right_to_a_kind_until_the_cluster_serves_it(cluster, accounts):
    """The agent's account may read neither kind, and the cluster serves only the second."""
    kubeconfig = cluster.sandbox.write_kubeconfig("older.kubeconfig", accounts.token("agent"))

    async def read(kind):
        async with Client(Credentials(str(kubeconfig))) as client:
            await Informer(kind, client, 30).check()
            return await read_objects(client, [kind])

    assert cluster.api.run(read(NATIVE_GROUP)) == []
    with pytest.raises(UserError, match="missing permission"):
        cluster.api.run(read(CRON_JOB))
