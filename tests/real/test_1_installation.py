"""The cases that `make test` runs on local processes, here on the pods that the chart makes."""

from tests.e2e.harness.chart import NAMESPACE
from tests.e2e.test_installation import (  # noqa: F401
    test_a_gang_waits_until_all_of_it_fits,
    test_a_job_with_plugins_gets_its_service_and_keys,
    test_the_job_in_the_notes_completes,
    test_the_pods_meet_the_restricted_profile,
    test_the_webhook_refuses_a_job_for_a_missing_queue,
    test_users_and_components_get_no_more_than_they_need,
)
from tests.real.harness.workloads import log


def test_a_fresh_install_logs_no_warning_and_restarts_nothing(cluster):
    pods = cluster.pods(namespace=NAMESPACE)
    assert len(pods) == 4
    for name, pod in pods.items():
        lines = log(cluster, name, f"--namespace={NAMESPACE}").splitlines()
        assert lines
        assert [line for line in lines if "WARNING" in line or "ERROR" in line] == []
        assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
