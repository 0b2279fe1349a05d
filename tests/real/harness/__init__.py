"""Clusters of real kubelets. A provider has `missing`, `build`, `cluster` and `kill`."""

from tests.real.harness.kind import Kind
from tests.real.harness.namespaces import Namespaces
from volcano_py.errors import UserError, suggest

# With its registry's name, which Docker and Podman would otherwise fill in differently.
REPOSITORY, TAG = "localhost/volcano-py", "e2e"


def choose_provider(settings):
    """Give the first provider that can run here, or the one that `PROVIDER` names."""
    image = f"{REPOSITORY}:{TAG}"
    kind = Kind(image, settings.get("DOCKER") or "docker", settings.get("BASE_IMAGE", ""))
    providers = {provider.name: provider for provider in (kind, Namespaces(image))}
    if wanted := settings.get("PROVIDER"):
        if wanted not in providers:
            raise UserError(f"there is no PROVIDER {wanted!r}; {suggest(wanted, providers)}")
        providers = {wanted: providers[wanted]}
    reasons = []
    for name, provider in providers.items():
        lacks = provider.missing()
        if not lacks:
            return provider
        reasons += [f"  {name} needs {lack}" for lack in lacks]
    raise UserError("\n".join(["real kubelets cannot run on this machine:", *reasons]))
