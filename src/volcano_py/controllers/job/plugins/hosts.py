"""env and svc: a pod learns its own index and the names of its peers."""

import re

from volcano_py.api.base import Json
from volcano_py.api.unwatched import CONFIG_MAP, NETWORK_POLICY, SERVICE
from volcano_py.controllers.job.plugins.base import Companion, Draft, JobPlugin
from volcano_py.errors import UserError


class Env(JobPlugin):
    def shape(self, pod: Draft) -> None:
        pod.set_env(dict.fromkeys(("VC_TASK_INDEX", "VK_TASK_INDEX"), str(pod.index)), init=True)


class Svc(JobPlugin):
    publish_not_ready_addresses: bool = False
    disable_network_policy: bool = False
    inject_hosts_env: bool = True

    @property
    def _config_map(self) -> str:
        return f"{self.job.metadata.name}-svc"

    def check(self) -> None:
        if not re.fullmatch(r"[a-z][-a-z0-9]*", self.job.metadata.name):
            raise UserError(
                "the Job's name is also its Service's, so it must start with a letter and have "
                "no dot"
            )
        self.check_room_for_hosts(copies=2, padding=2)

    def shape(self, pod: Draft) -> None:
        pod.spec["hostname"] = pod.spec.get("hostname") or pod.metadata["name"]
        pod.spec["subdomain"] = pod.spec.get("subdomain") or self.job.metadata.name
        pod.add_volume("volcano-svc", configMap={"name": self._config_map})
        pod.offer_volume(self._config_map, configMap={"name": self._config_map})  # Volcano's name.
        pod.mount("volcano-svc", "/etc/volcano", init=True)
        if self.inject_hosts_env:
            names = [name for task in self.job.spec.tasks for name in _variables(task.name)]
            sources = {n: {"configMapKeyRef": {"name": self._config_map, "key": n}} for n in names}
            pod.set_env(sources, init=True)

    def companions(self) -> list[Companion]:
        name, own_pods = self.job.metadata.name, {"matchLabels": self.selector()}
        service = {
            "clusterIP": "None",
            "selector": self.selector(),
            "publishNotReadyAddresses": self.publish_not_ready_addresses,
        }
        policy = {
            "podSelector": own_pods,
            "policyTypes": ["Ingress"],
            "ingress": [{"from": [{"podSelector": own_pods}]}],
        }
        companions = [
            Companion(CONFIG_MAP, self._config_map, lambda _: {"data": self._host_lists()}),
            Companion(SERVICE, name, lambda _: {"spec": service}),
        ]
        if not self.disable_network_policy:
            companions.append(Companion(NETWORK_POLICY, name, lambda _: {"spec": policy}))
        return companions

    def _host_lists(self) -> Json:
        data = {}
        for task in self.job.spec.tasks:
            hosts = self.hosts(task.name)
            data[f"{task.name.replace('-', '_')}.host"] = "\n".join(hosts)
            data.update(zip(_variables(task.name), (",".join(hosts), str(len(hosts))), strict=True))
        return data


def _variables(task_name: str) -> tuple[str, str]:
    stem = f"VC_{task_name.replace('-', '_').upper()}"
    return f"{stem}_HOSTS", f"{stem}_NUM"
