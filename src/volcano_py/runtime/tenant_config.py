"""Checks that a scheduler config can honour NamespaceQueues."""

from volcano_py.api.namespace_queue import FEATURE_GATE
from volcano_py.cluster.cache import Cluster
from volcano_py.errors import UserError
from volcano_py.scheduling.config import Config
from volcano_py.scheduling.framework.policy import Policy


def check_divides_tenants(config: Config) -> None:
    """Under any other config, the tenants' `deserved` and `guarantee` would be ignored."""
    shares = Policy(Cluster(), config.tiers).shares
    if not (shares and shares.nested and shares.divides_tenants):
        raise UserError(
            f"the feature gate {FEATURE_GATE} needs a --scheduler-conf that lists the plugin"
            " capacity with enableHierarchy: true, in place of proportion"
        )
