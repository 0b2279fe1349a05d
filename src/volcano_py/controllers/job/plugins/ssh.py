"""ssh: the pods of a Job can log in to each other.

Pods mount the Secret by `subPath`, as under Volcano. When such a Secret changes, the kubelet
deletes the folder that running pods have mounted, and leaves them without keys. So the Secret is
written once, and its config names hosts by pattern, which holds for any number of replicas.
"""

from base64 import b64encode

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)
from pydantic import Field

from volcano_py.api.base import Json
from volcano_py.api.pod import Container, Requirements
from volcano_py.api.unwatched import SECRET
from volcano_py.controllers.job.plugins.base import Companion, Draft, JobPlugin, Port
from volcano_py.errors import UserError

_ROOT_FOLDER = "/root/.ssh"
_KEY_FILES = ("id_rsa", "id_rsa.pub", "authorized_keys")
_VOLUME = "volcano-ssh"
_COPY_VOLUME = "volcano-ssh-copy"
_COPY_SCRIPT = (
    "mkdir -p /copy/.ssh && cp -L /secret/.ssh/* /copy/.ssh && "
    "chmod 700 /copy/.ssh && chmod 600 /copy/.ssh/*"
)


class Ssh(JobPlugin):
    ssh_key_file_path: str = Field(_ROOT_FOLDER, min_length=1)
    ssh_private_key: str = ""
    ssh_public_key: str = ""
    ssh_port: Port = 22

    @property
    def _secret(self) -> str:
        return f"{self.job.metadata.name}-ssh"

    def check(self) -> None:
        if bool(self.ssh_private_key) != bool(self.ssh_public_key):
            raise UserError("give both --ssh-private-key and --ssh-public-key, or neither")

    def shape(self, pod: Draft) -> None:
        source = {
            "secretName": self._secret,
            "items": [{"key": name, "path": f".ssh/{name}"} for name in (*_KEY_FILES, "config")],
            # The files belong to root, so any other user needs them readable.
            "defaultMode": 0o600 if self.ssh_key_file_path == _ROOT_FOLDER else 0o644,
        }
        pod.add_volume(_VOLUME, secret=source)
        pod.offer_volume(self._secret, secret=source)  # Volcano's name for it.
        if self.ssh_key_file_path == _ROOT_FOLDER and _is_root_with_fs_group(pod):
            # fsGroup lets the group read a Secret's files, and ssh refuses such a key to its owner.
            pod.add_volume(_COPY_VOLUME, emptyDir={"medium": "Memory"})
            pod.mount(_COPY_VOLUME, _ROOT_FOLDER, init=True, subPath=".ssh")
            pod.spec.setdefault("initContainers", []).insert(0, _key_copier(pod.containers()[0]))
        else:
            pod.mount(_VOLUME, self.ssh_key_file_path, init=True, subPath=".ssh")

    def companions(self) -> list[Companion]:
        return [Companion(SECRET, self._secret, self._content)]

    def _content(self, stored: Json) -> Json:
        """Only fills in missing files, without which no pod can mount the Secret."""
        data = {"config": _encoded(self._config())} | stored
        if not data.keys() >= set(_KEY_FILES):
            private, public = self._key_pair()
            data.update(zip(_KEY_FILES, map(_encoded, (private, public, public)), strict=True))
        return {"data": data}

    def _key_pair(self) -> tuple[str, str]:
        if self.ssh_private_key:
            return self.ssh_private_key, self.ssh_public_key
        key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        private = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
        return private.decode(), public.decode() + "\n"

    def _config(self) -> str:
        lines = ["StrictHostKeyChecking no", "UserKnownHostsFile /dev/null"]
        # The first match wins, and the pattern of task `a` also matches the pods of task `a-b`.
        for task in sorted(self.job.spec.tasks, key=lambda task: -len(task.name)):
            hostname, _, subdomain = self.host(task.name, 0).partition(".")
            pods = task.template["spec"].get("hostname") or f"{hostname.removesuffix('0')}*"
            lines += [f"Host {pods} !*.*", f"  HostName %h.{subdomain}"]
            lines += [f"Host {pods} {pods}.{subdomain}", f"  Port {self.ssh_port}"]
        return "\n".join(lines) + "\n"


def _is_root_with_fs_group(pod: Draft) -> bool:
    """A pod that names no user is taken to run as root."""
    match pod.spec.get("securityContext"), pod.containers()[0].get("securityContext", {}):
        case dict() as of_pod, dict() as of_container if "fsGroup" in of_pod:
            context = {**of_pod, **of_container}
            return not (context.get("runAsUser") or context.get("runAsNonRoot"))
    return False


def _key_copier(main: Json) -> Json:
    """An init container like `main`, so it needs no other image and passes the same quotas."""
    inherited = ("image", "imagePullPolicy", "securityContext")
    resources = Container.model_validate(main).resources or Requirements()
    return {field: main[field] for field in inherited if field in main} | {
        "name": "copy-ssh-keys",
        "command": ["sh", "-c", _COPY_SCRIPT],
        "resources": {
            "requests": _without_devices(resources.requests),
            "limits": _without_devices(resources.limits),
        },
        "volumeMounts": [
            {"name": _VOLUME, "mountPath": "/secret"},
            {"name": _COPY_VOLUME, "mountPath": "/copy"},
        ],
    }


def _without_devices(amounts: Json) -> Json:
    return {name: amount for name, amount in amounts.items() if "/" not in name}


def _encoded(text: str) -> str:
    return b64encode(text.encode()).decode()
