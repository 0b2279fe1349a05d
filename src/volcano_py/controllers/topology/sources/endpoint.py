"""Fetches a fabric manager's reply, with bounds on its time and size."""

from typing import TypeVar
from urllib.parse import urlsplit

import aiohttp
from pydantic import TypeAdapter, ValidationError, field_validator

from volcano_py.controllers.settings import Settings
from volcano_py.errors import UserError, first_problem
from volcano_py.kube.replies import read_reply

MAX_BYTES = 100 << 20
TIMEOUT_SECONDS = 30

_T = TypeVar("_T")


class Endpoint(Settings):
    endpoint: str
    insecure_skip_verify: bool = False

    @field_validator("endpoint")
    @classmethod
    def _with_scheme(cls, endpoint: str) -> str:
        url = endpoint if "://" in endpoint else f"https://{endpoint}"
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("should be an http or https address")
        if "@" in parts.netloc:
            raise ValueError("should hold no credentials; put them in a Secret")
        return url

    async def get(self, path: str, authorization: str, reply: TypeAdapter[_T]) -> _T:
        """Follows no redirect, so that the credentials go nowhere else."""
        url = self.endpoint.rstrip("/") + path if path else self.endpoint
        host = urlsplit(url).netloc
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS)) as session,
                session.get(
                    url,
                    headers={"Authorization": authorization} if authorization else {},
                    ssl=not self.insecure_skip_verify,
                    allow_redirects=False,
                ) as response,
            ):
                body = await read_reply(response, host, MAX_BYTES)
            return reply.validate_json(body)
        except TimeoutError as error:
            raise UserError(f"{host} did not answer within {TIMEOUT_SECONDS} s") from error
        except (aiohttp.ClientError, OSError) as error:
            raise UserError(f"cannot read from {host}: {error}") from error
        except ValidationError as error:
            raise UserError(f"the reply of {host} is unreadable: {first_problem(error)}") from error
