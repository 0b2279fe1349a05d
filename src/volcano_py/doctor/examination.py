"""Chooses the checks that suit a cluster, and runs them."""

from collections.abc import AsyncIterator, Callable
from typing import TypeAlias

from volcano_py.api.base import Json
from volcano_py.api.builtin import DEPLOYMENT
from volcano_py.doctor import installation, rights, stuck_work, volcano_objects, volcano_settings
from volcano_py.doctor.findings import Finding, Level, about
from volcano_py.doctor.reading import CHART_SELECTOR, title
from volcano_py.kube.client import ApiError, Client

Check: TypeAlias = Callable[[Client, list[Json]], AsyncIterator[Finding]]
"""Takes the Deployments of the installation that it is about."""

_OF_A_RELEASE: dict[str, Check] = {
    "pods": installation.check_pods,
    "leaders": installation.check_leaders,
    "webhook": installation.check_webhook,
    "rights": rights.check_rights,
    "configs": installation.check_configs,
}
_WITHOUT_VOLCANO: dict[str, Check] = {
    "versions": installation.check_versions,
    "work": stuck_work.check_work,
}
_OF_VOLCANO: dict[str, Check] = {
    "Volcano's flags": volcano_settings.check_flags,
    "Volcano's configs": volcano_settings.check_configs,
    "Volcano's CRDs": volcano_settings.check_crds,
    "node agents": volcano_settings.check_node_agents,
    "objects": volcano_objects.check_objects,
}


async def examine(client: Client) -> dict[str, list[Finding]]:
    """The findings of each check, by its name."""
    ours = await client.items(DEPLOYMENT, labelSelector=CHART_SELECTOR)
    found = await client.items(DEPLOYMENT, labelSelector=volcano_settings.VOLCANO_SELECTOR)
    # Our own pods may carry Volcano's labels, and Volcano may have been scaled down for the move.
    volcano = [
        each for each in found if each not in ours and (each["spec"]["replicas"] or not ours)
    ]
    checks: list[tuple[dict[str, Check], list[Json]]] = [
        ({"Kubernetes": installation.check_kubernetes}, [])
    ]
    if ours:
        checks.append((_OF_A_RELEASE, ours))
    checks.append((_OF_VOLCANO, volcano) if volcano else (_WITHOUT_VOLCANO, ours))
    report = {"installation": _what_is_installed(ours, volcano)}
    for group, deployments in checks:
        for name, check in group.items():
            report[name] = await _run(check, client, deployments)
    return report


def _what_is_installed(ours: list[Json], volcano: list[Json]) -> list[Finding]:
    if ours and volcano:
        message = "Volcano runs beside volcano-py, and both would fill the same nodes"
        titles = (title(DEPLOYMENT, each) for each in volcano)
        return list(
            about(titles, Level.ERROR, message, "delete Volcano's Deployments and webhooks")
        )
    if not (ours or volcano):
        message = "there is no release of the chart, so leaders, webhook and rights are not checked"
        return [Finding(Level.WARNING, message, "see docs/how-to/install.md")]
    place = (ours or volcano)[0]["metadata"]["namespace"]
    if volcano:
        return [Finding(Level.OK, f"Volcano runs in {place}; what follows is about moving from it")]
    return [Finding(Level.OK, f"volcano-py runs in {place}")]


async def _run(check: Check, client: Client, deployments: list[Json]) -> list[Finding]:
    """A check that may not read something says so, and the others still run."""
    findings = []
    try:
        async for finding in check(client, deployments):
            findings.append(finding)
    except ApiError as error:
        if error.transient:
            raise
        findings.append(
            Finding(Level.WARNING, f"not checked: {error}", "run it as an administrator")
        )
    return findings or [Finding(Level.OK, "nothing to report")]
