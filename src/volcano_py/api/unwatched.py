"""Built-in kinds that we read or write by name and never watch."""

from volcano_py.api.base import Object
from volcano_py.api.kinds import Kind

CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps", Object)
NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", Object)
POD_TEMPLATE = Kind("v1", "PodTemplate", "podtemplates", Object)
SECRET = Kind("v1", "Secret", "secrets", Object)
SERVICE = Kind("v1", "Service", "services", Object)
