"""ssh: the pods of a Job can log in to each other."""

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
from volcano_py.api.job_kinds import SECRET
from volcano_py.controllers.job.plugins.base import Companion, Draft, Plugin, Port
from volcano_py.errors import UserError

_ROOT_FOLDER = "/root/.ssh"
_KEY_FILES = ("id_rsa", "id_rsa.pub", "authorized_keys")


class Ssh(Plugin):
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
        self.check_room_for_hosts(copies=3, padding=32)

    def shape(self, pod: Draft) -> None:
        source = {
            "secretName": self._secret,
            "items": [{"key": name, "path": f".ssh/{name}"} for name in (*_KEY_FILES, "config")],
            # The files belong to root, so any other user needs them readable.
            "defaultMode": 0o600 if self.ssh_key_file_path == _ROOT_FOLDER else 0o644,
        }
        pod.add_volume("volcano-ssh", secret=source)
        pod.mount("volcano-ssh", self.ssh_key_file_path, init=True, subPath=".ssh")

    def companions(self) -> list[Companion]:
        return [Companion(SECRET, self._secret, self._content)]

    def _content(self, stored: Json) -> Json:
        """Stored keys stay, since running pods trust them."""
        data = {name: stored[name] for name in _KEY_FILES if name in stored}
        if len(data) < len(_KEY_FILES):
            private, public = self._key_pair()
            data = dict(zip(_KEY_FILES, map(_encoded, (private, public, public)), strict=True))
        return {"data": data | {"config": _encoded(self._config())}}

    def _key_pair(self) -> tuple[str, str]:
        if self.ssh_private_key:
            return self.ssh_private_key, self.ssh_public_key
        key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        private = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
        return private.decode(), public.decode() + "\n"

    def _config(self) -> str:
        lines = ["StrictHostKeyChecking no", "UserKnownHostsFile /dev/null"]
        for task in self.job.spec.tasks:
            for host in self.hosts(task.name):
                alias = host.partition(".")[0]
                lines += [f"Host {alias} {host}", f"  HostName {host}", f"  Port {self.ssh_port}"]
        return "\n".join(lines) + "\n"


def _encoded(text: str) -> str:
    return b64encode(text.encode()).decode()
