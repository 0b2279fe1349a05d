"""Reads kubeconfig files, or a pod's service account, into one Target."""

import os
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from yarl import URL

from volcano_py.api.base import Json
from volcano_py.errors import UserError, first_problem, suggest

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def _beside_its_file(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context["folder"], path) if info.context else path


def _command(command: str, info: ValidationInfo) -> str:
    """A bare name is looked up in PATH, and ./name is beside the kubeconfig."""
    return str(_beside_its_file(Path(command), info)) if os.sep in command else command


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("should hold no line break or other control character")
    return text


def _server(text: str) -> str:
    if (url := URL(text)).scheme not in ("https", "http") or not url.host:
        raise ValueError("should be a URL such as https://api.example.com:6443")
    return text.rstrip("/")


_File = Annotated[Path, AfterValidator(_beside_its_file)]
HeaderText = Annotated[str, AfterValidator(_one_line)]


class _Section(BaseModel):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"), frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """Tools write null or "" for a field that is not set."""
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value not in (None, "")}

    def _at_most_one(self, *fields: str) -> None:
        if len(given := [name for name in fields if getattr(self, name)]) > 1:
            raise ValueError(f"has both {' and '.join(given).replace('_', '-')}; remove one")


_S = TypeVar("_S", bound=_Section)


class _Extension(_Section):
    name: str = ""
    extension: Any = None


class ClusterEntry(_Section):
    server: Annotated[str, AfterValidator(_server)]
    certificate_authority: _File | None = None
    certificate_authority_data: Base64Bytes = b""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[_Extension, ...] = ()

    @model_validator(mode="after")
    def _one_way_to_trust(self) -> Self:
        self._at_most_one(
            "certificate_authority", "certificate_authority_data", "insecure_skip_tls_verify"
        )
        return self

    def authority(self) -> bytes:
        """The CA certificates as PEM, or nothing if the system's are to be trusted."""
        file = self.certificate_authority
        return file.read_bytes() if file else self.certificate_authority_data


class _Variable(_Section):
    name: str
    value: str = ""


class ExecPlugin(_Section):
    api_version: Literal[
        "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
    ] = Field(alias="apiVersion")
    command: Annotated[str, AfterValidator(_command)]
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()
    install_hint: str = Field("", alias="installHint")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = Field(
        "IfAvailable", alias="interactiveMode"
    )


class _AuthProvider(_Section):
    name: str
    config: dict[str, str] = Field(default_factory=dict)


class User(_Section):
    token: HeaderText = ""
    token_file: _File | None = Field(None, alias="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: _File | None = None
    client_certificate_data: Base64Bytes = b""
    client_key: _File | None = None
    client_key_data: Base64Bytes = b""
    exec: ExecPlugin | None = None
    auth_provider: _AuthProvider | None = None
    as_user: HeaderText = Field("", alias="as")
    as_uid: HeaderText = ""
    as_groups: tuple[HeaderText, ...] = ()
    as_user_extra: dict[str, tuple[HeaderText, ...]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_identity(self) -> Self:
        self._at_most_one("token", "username")
        self._at_most_one("exec", "auth_provider")
        self._at_most_one("client_certificate", "client_certificate_data")
        self._at_most_one("client_key", "client_key_data")
        if not self.as_user and (self.as_uid or self.as_groups or self.as_user_extra):
            raise ValueError("as-uid, as-groups and as-user-extra need the user to act as, in `as`")
        return self

    def certificate_and_key(self) -> bytes:
        """Both as one PEM text, or nothing if the user has no certificate."""
        file, key_file = self.client_certificate, self.client_key
        if not (certificate := file.read_bytes() if file else self.client_certificate_data):
            return b""
        return certificate + b"\n" + (key_file.read_bytes() if key_file else self.client_key_data)


class _Context(_Section):
    cluster: str
    user: str = ""
    namespace: str = "default"


class _Entry(_Section):
    """Its body is checked only if it is used, so that one stale entry spoils no other."""

    name: str = ""
    cluster: Json = Field(default_factory=dict)
    user: Json = Field(default_factory=dict)
    context: Json = Field(default_factory=dict)


class _Kubeconfig(_Section):
    current_context: str = ""
    clusters: tuple[_Entry, ...] = ()
    users: tuple[_Entry, ...] = ()
    contexts: tuple[_Entry, ...] = ()


class Target(NamedTuple):
    """A cluster, and who we are to it."""

    cluster: ClusterEntry
    user: User
    namespace: str
    context: str = ""
    user_entry: tuple[Path, str] | None = None
    """The file that defines the user, and the user's name there."""


def in_a_pod() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ and (SERVICE_ACCOUNT / "token").exists()


def service_account() -> Target:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.getenv("KUBERNETES_SERVICE_PORT", "443")
    server = str(URL.build(scheme="https", host=host, port=int(port)))
    cluster = {"server": server, "certificate-authority": SERVICE_ACCOUNT / "ca.crt"}
    user = User.model_validate({"tokenFile": SERVICE_ACCOUNT / "token"})
    namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
    return Target(ClusterEntry.model_validate(cluster), user, namespace)


def read_kubeconfig(paths: str, context: str | None) -> Target:
    """`paths` is a list, as in KUBECONFIG. The first file that defines a name wins."""
    listed = (Path(path).expanduser().absolute() for path in paths.split(os.pathsep) if path)
    files = {path: _parse(path) for path in listed if path.exists()}
    if not files:
        raise UserError(
            f"no cluster: {paths} does not exist; pass --kubeconfig, set KUBECONFIG, or start a "
            "local cluster with `volcano-py sandbox`"
        )
    context = context or next(filter(None, (file.current_context for file in files.values())), "")
    if not context:
        raise ValueError("no current-context is set; set one, or pass --context")
    contexts, clusters, users = (_Entries(files, kind) for kind in ("context", "cluster", "user"))
    chosen = contexts.read(context, _Context)
    cluster = clusters.read(chosen.cluster, ClusterEntry)
    if chosen.user not in users:  # kubectl goes on without credentials too.
        return Target(cluster, User(), chosen.namespace, context)
    user_entry = users[chosen.user][0], chosen.user
    return Target(cluster, users.read(chosen.user, User), chosen.namespace, context, user_entry)


class _Entries(dict[str, tuple[Path, Json]]):
    """The clusters, users or contexts of several files: by name, the file and the body."""

    def __init__(self, files: dict[Path, _Kubeconfig], kind: str) -> None:
        self._kind = kind
        for path, file in files.items():
            entries = getattr(file, f"{kind}s")
            for name, count in Counter(entry.name for entry in entries).items():
                if count > 1:
                    raise UserError(f"{path}: the {kind} {name!r} is given twice; remove one")
            for entry in entries:
                self.setdefault(entry.name, (path, getattr(entry, kind)))

    def read(self, name: str, model: type[_S]) -> _S:
        if name not in self:
            raise ValueError(f"there is no {self._kind} {name!r}; {suggest(name, self)}")
        path, body = self[name]
        try:
            return model.model_validate(body, context={"folder": path.parent})
        except ValidationError as error:
            raise UserError(f"{path}: {self._kind} {name!r}: {first_problem(error)}") from error


class _Loader(yaml.CSafeLoader):
    """libyaml takes what kubectl takes, such as JSON with tabs, or a key that is given twice."""


# A context may be named 2026-01-31.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_yaml(path: Path) -> Any:
    try:
        return next(yaml.load_all(path.read_bytes(), _Loader), None) or {}
    except yaml.YAMLError as error:  # Its text can quote a token.
        mark = getattr(error, "problem_mark", None)
        place = f"{path}:{mark.line + 1}" if mark else path
        raise UserError(f"{place}: broken YAML; check the indentation and encoding") from error


def _parse(path: Path) -> _Kubeconfig:
    try:
        return _Kubeconfig.model_validate(read_yaml(path))
    except ValidationError as error:
        raise UserError(f"{path}: is not a kubeconfig: {first_problem(error)}") from error
