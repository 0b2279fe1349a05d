"""Who sends a request, and what Kubernetes lets that user do."""

import asyncio
import hashlib
import secrets
from typing import Any, NamedTuple, Protocol

from volcano_py.api.base import Json, Object
from volcano_py.api.builtin import ACCESS_REVIEW
from volcano_py.api.kinds import Kind
from volcano_py.api.node import NODE
from volcano_py.api.pod import POD
from volcano_py.api.podgroup import POD_GROUP
from volcano_py.api.queue import QUEUE
from volcano_py.dashboard.access.sight import Sight
from volcano_py.dashboard.memory import Memory
from volcano_py.dashboard.picture import Picture
from volcano_py.kube.client import Client

_REVIEWS_AT_ONCE = 8
_TOKEN_REVIEW = Kind("authentication.k8s.io/v1", "TokenReview", "tokenreviews", Object, False)


class Right(NamedTuple):
    verb: str
    kind: Kind[Any]
    namespace: str = ""
    name: str = ""


class User(Protocol):
    name: str

    async def sight(self, picture: Picture) -> Sight: ...

    async def may(self, right: Right) -> bool: ...

    def client(self) -> Client:
        """A new client that acts as this user. The dashboard's own account never writes."""


class Gate(Protocol):
    method: str
    """`key` or `token`, so that the page knows what to ask for."""

    async def user(self, secret: str) -> User | None: ...


class KeyGate:
    """For one person at their own machine, who is the kubeconfig's user.

    Other users of the machine can reach a loopback port too, so every request must carry a key
    that only this person was shown.
    """

    method = "key"
    name = ""

    def __init__(self, client: Client | None) -> None:
        self.key = secrets.token_urlsafe(24)
        self._client = client

    async def user(self, secret: str) -> User | None:
        return self if secret.isascii() and secrets.compare_digest(secret, self.key) else None

    async def sight(self, picture: Picture) -> Sight:
        return Sight()

    async def may(self, right: Right) -> bool:
        """The API server will say, when the user tries. A snapshot cannot be changed."""
        return self._client is not None

    def client(self) -> Client:
        assert self._client
        return Client(self._client.credentials)


class TokenGate:
    """For many users, each known by a Kubernetes bearer token."""

    method = "token"

    def __init__(self, client: Client) -> None:
        self.client = client
        self._identities = Memory[Json | None]()
        self.verdicts = Memory[bool]()
        self._reviewing = asyncio.Semaphore(_REVIEWS_AT_ONCE)

    async def user(self, secret: str) -> User | None:
        if not (secret and secret.isascii() and secret.isprintable()):
            return None
        digest = hashlib.sha256(secret.encode()).digest()
        identity = await self._identities.get(digest, lambda: self._identify(secret))
        return _TokenUser(self, secret, identity) if identity else None

    async def review(self, kind: Kind[Any], spec: Json) -> Json:
        async with self._reviewing:
            answer = await self.client.create(kind, {"metadata": {}, "spec": spec})
        status: Json = answer["status"]
        return status

    async def _identify(self, token: str) -> Json | None:
        status = await self.review(_TOKEN_REVIEW, {"token": token})
        return status["user"] if status.get("authenticated") else None


class _TokenUser:
    def __init__(self, gate: TokenGate, token: str, identity: Json) -> None:
        self.name: str = identity["username"]
        self._gate, self._token = gate, token
        self._subject = {"user": self.name} | {
            field: identity[field] for field in ("uid", "groups", "extra") if field in identity
        }
        self._key = repr(self._subject)

    async def sight(self, picture: Picture) -> Sight:
        """Without the right to list Queues, one sees those that one's own work is in or under."""
        cluster, namespaces, queues = picture.cluster, None, None
        if not await self._sees_work(""):
            namespaces = await self._seen(list(cluster.namespaces))
        if not await self.may(Right("list", QUEUE)):
            used = {
                work.queue
                for work in picture.work.values()
                if namespaces is None or work.namespace in namespaces
            }
            queues = {above.name for q in cluster.queues if q.name in used for above in q.lineage}
        others = cluster.namespaces.keys() - namespaces if namespaces is not None else set()
        return Sight(namespaces, queues, await self.may(Right("list", NODE)), others)

    async def may(self, right: Right) -> bool:
        async def ask() -> bool:
            attributes = {
                "verb": right.verb,
                "group": right.kind.group,
                "resource": right.kind.plural,
                "namespace": right.namespace,
                "name": right.name,
            }
            spec = self._subject | {"resourceAttributes": attributes}
            return bool((await self._gate.review(ACCESS_REVIEW, spec)).get("allowed"))

        return await self._gate.verdicts.get((self._key, right), ask)

    def client(self) -> Client:
        return Client(self._gate.client.credentials.with_token(self._token))

    async def _seen(self, namespaces: list[str]) -> set[str]:
        verdicts = await asyncio.gather(*map(self._sees_work, namespaces))
        return {name for name, sees in zip(namespaces, verdicts, strict=True) if sees}

    async def _sees_work(self, namespace: str) -> bool:
        pods, groups = (Right("list", kind, namespace) for kind in (POD, POD_GROUP))
        return await self.may(pods) and await self.may(groups)
