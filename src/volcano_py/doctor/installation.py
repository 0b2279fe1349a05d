"""Checks a release of the chart: its pods, leaders, webhook, versions and configs."""

import asyncio
import base64
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from importlib.metadata import version

from cryptography import x509

from volcano_py.api.base import Json, Object
from volcano_py.api.builtin import DEPLOYMENT
from volcano_py.api.crds import custom_resource_definitions
from volcano_py.api.hypernode import HYPER_NODE
from volcano_py.api.kinds import Kind
from volcano_py.api.unwatched import CONFIG_MAP
from volcano_py.doctor.configs import check_data
from volcano_py.doctor.findings import Finding, Level, about
from volcano_py.doctor.reading import (
    CHART_SELECTOR,
    CRD,
    annotations,
    config_maps,
    flag_values,
    pod_spec,
    title,
)
from volcano_py.kube.client import ApiError, Client
from volcano_py.kube.lease import LEASE, holder

_WEBHOOKS = Kind(
    "admissionregistration.k8s.io/v1",
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
    Object,
    False,
)
_NOTES = "volcano.sh/notes-on-values"
_OLDEST_KUBERNETES = (1, 30)
_CERTIFICATE_NOTICE = timedelta(days=30)
_MAX_LEASE_WAIT_SECONDS = 30
_POLL_SECONDS = 0.5
_UPGRADE = "upgrade the chart, the image and this command together"
_WRONG_HYPER_NODE = {
    "metadata": {"generateName": "volcano-py-doctor-"},
    "spec": {
        "tier": 1,
        "members": [{"type": "Node", "selector": {"regexMatch": {"pattern": "("}}}],
    },
}
"""The CRD's schema takes it, and only the webhook refuses it."""


async def check_pods(client: Client, deployments: list[Json]) -> AsyncIterator[Finding]:
    for deployment in deployments:
        wanted, status = deployment["spec"]["replicas"], deployment.get("status", {})
        ready, name = status.get("readyReplicas", 0), title(DEPLOYMENT, deployment)
        message = f"{name} has {ready} of {wanted} pods ready"
        if not wanted:
            yield Finding(Level.WARNING, message, "raise its replicas in the chart's values")
        elif ready < wanted:
            remedy = f"see why with kubectl describe pods -n {deployment['metadata']['namespace']}"
            yield Finding(Level.WARNING if ready else Level.ERROR, message, remedy)
        else:
            yield Finding(Level.OK, message)


async def check_leaders(client: Client, deployments: list[Json]) -> AsyncIterator[Finding]:
    elections = [
        _check_leader(client, deployment["metadata"]["namespace"], role)
        for deployment in deployments
        if deployment["spec"]["replicas"] and flag_values(deployment, "leader-elect")
        for roles in flag_values(deployment, "roles")
        for role in roles.split(",")
        if role != "webhook"
    ]
    for finding in await asyncio.gather(*elections):
        yield finding


async def _check_leader(client: Client, namespace: str, role: str) -> Finding:
    """A leader is alive if it renews its Lease while we watch, so no two clocks are compared."""
    path = LEASE.path(namespace, f"volcano-py-{role}")
    remedy = "read the logs of the role's pods; see docs/how-to/high-availability.md"
    if not ((first := await client.find(path)) and holder(first)):
        return Finding(Level.ERROR, f"nobody leads the role {role}", remedy)
    seconds = min(first["spec"].get("leaseDurationSeconds", 0), _MAX_LEASE_WAIT_SECONDS)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
        if (latest := await client.find(path)) and holder(latest) and latest != first:
            return Finding(Level.OK, f"{holder(latest)} leads the role {role}")
    message = f"{holder(first)} has not renewed its Lease of the role {role} for {seconds} s"
    return Finding(Level.ERROR, message, remedy)


async def check_webhook(client: Client, deployments: list[Json]) -> AsyncIterator[Finding]:
    if not (found := await client.items(_WEBHOOKS, labelSelector=CHART_SELECTOR)):
        yield Finding(Level.WARNING, "there is no webhook", "set webhook.enabled=true")
        return
    for finding in _certificate_findings(found[0]):
        yield finding
    remedy = "see 'If the API server cannot reach the webhook' in docs/how-to/install.md"
    try:
        await client.create(HYPER_NODE, _WRONG_HYPER_NODE, dryRun="All")
    except ApiError as error:
        if "failed calling webhook" in str(error):
            yield Finding(Level.ERROR, f"the webhook does not answer: {error}", remedy)
        elif "denied the request" in str(error):
            yield Finding(Level.OK, "the webhook answers")
        else:
            raise
    else:
        yield Finding(Level.ERROR, "the webhook let a wrong object through in a dry run", remedy)


def _certificate_findings(configuration: Json) -> list[Finding]:
    remedy = "delete the webhook's Secret, and run helm upgrade"
    try:
        bundle = base64.b64decode(configuration["webhooks"][0]["clientConfig"]["caBundle"])
        ends = max(each.not_valid_after_utc for each in x509.load_pem_x509_certificates(bundle))
    except (LookupError, ValueError):
        return [Finding(Level.ERROR, "the webhook has no certificate that can be read", remedy)]
    if ends > datetime.now(UTC) + _CERTIFICATE_NOTICE:
        return []
    return [Finding(Level.WARNING, f"the webhook's certificate ends on {ends.date()}", remedy)]


async def check_kubernetes(client: Client, deployments: list[Json]) -> AsyncIterator[Finding]:
    served = await client.get("/version")
    # Some providers write the minor version as "30+".
    if (int(served["major"]), int(served["minor"].rstrip("+"))) >= _OLDEST_KUBERNETES:
        yield Finding(Level.OK, f"Kubernetes is {served['gitVersion']}")
    else:
        remedy = f"upgrade it to {'.'.join(map(str, _OLDEST_KUBERNETES))} or later"
        yield Finding(Level.ERROR, f"Kubernetes {served['gitVersion']} is too old", remedy)


async def check_versions(client: Client, deployments: list[Json]) -> AsyncIterator[Finding]:
    own = version("volcano-py")
    charts = {d["metadata"]["labels"].get("app.kubernetes.io/version", "") for d in deployments}
    images = sorted({pod_spec(each)["containers"][0]["image"] for each in deployments})
    for chart in sorted(charts - {own}):
        yield Finding(Level.WARNING, f"the chart is {chart}, and this command is {own}", _UPGRADE)
    if len(images) > 1:
        yield Finding(Level.WARNING, f"several images run: {', '.join(images)}", _UPGRADE)
    missing, other = [], []
    for crd in custom_resource_definitions():
        stored = await client.find(CRD.path(name=crd["metadata"]["name"]))
        if stored is None:
            missing.append(title(CRD, crd))
        elif _fields(crd["spec"]["versions"]) - _fields(stored["spec"]["versions"]):
            other.append(title(CRD, crd))
    for finding in (
        *about(missing, Level.ERROR, "a CRD is missing", _UPGRADE),
        *about(other, Level.WARNING, "a CRD lacks fields that this version has", _UPGRADE),
    ):
        yield finding
    if not (missing or other):
        yield Finding(Level.OK, f"the CRDs have every field of volcano-py {own}")


def _fields(versions: list[Json]) -> set[str]:
    def paths(schema: Json, path: str) -> set[str]:
        inner = schema.get("properties", {}) | (
            {"[]": schema["items"]} if "items" in schema else {}
        )
        return {path}.union(*(paths(each, f"{path}.{name}") for name, each in inner.items()))

    return {path for v in versions for path in paths(v["schema"]["openAPIV3Schema"], v["name"])}


async def check_configs(client: Client, deployments: list[Json]) -> AsyncIterator[Finding]:
    async for config_map in config_maps(client, deployments):
        name = title(CONFIG_MAP, config_map)
        findings = list(check_data(config_map.get("data", {}), name))
        for note in annotations(config_map).get(_NOTES, "").splitlines():
            findings.append(Finding(Level.NOTE, f"Helm values: {note}"))
        if not any(finding.level is Level.ERROR for finding in findings):
            yield Finding(Level.OK, f"{name} can be used")
        for finding in findings:
            yield finding
