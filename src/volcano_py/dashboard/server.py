"""The routes of the dashboard."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ValidationError

from volcano_py.api.base import Json
from volcano_py.dashboard import controls
from volcano_py.dashboard.access.guard import add_headers, guard, refusal
from volcano_py.dashboard.access.users import Gate, User
from volcano_py.dashboard.engine import Busy, Engine
from volcano_py.dashboard.roles import RoleLeases
from volcano_py.dashboard.source import WatchedCluster
from volcano_py.dashboard.views import (
    answers,
    cluster,
    jobs,
    overview,
    queues,
    timeline,
    usage,
    what_if,
)
from volcano_py.dashboard.views.context import Forbidden, NotFound, ViewContext
from volcano_py.dashboard.what_if import Proposal
from volcano_py.errors import UserError, first_problem
from volcano_py.explanation.outside import with_warnings
from volcano_py.kube.client import ApiError

_M = TypeVar("_M", bound=BaseModel)

MAX_REQUEST_BYTES = 1 << 20
_STATIC = Path(str(files("volcano_py.dashboard") / "static"))
_JOB = "/api/jobs/{id:[^/]+/[^/]+/[^/]+}"
_SCREENS: dict[str, Callable[[ViewContext], Json]] = {
    "overview": overview.overview,
    "jobs": jobs.jobs,
    "queues": queues.queues,
    "cluster": cluster.cluster,
    "timeline": timeline.timeline,
    "what-if": what_if.choices,
}

log = logging.getLogger(__name__)


class _Unknown(UserError):
    """The request names no user."""


class _Loading(UserError):
    pass


_STATUSES = {_Unknown: 401, Forbidden: 403, NotFound: 404, Busy: 429, _Loading: 503}


class Dashboard:
    def __init__(
        self, source: WatchedCluster, gate: Gate, token_header: str = "Authorization"
    ) -> None:
        self.visited = asyncio.Event()
        """Set once a known user has asked for something."""
        self._source, self._engine = source, Engine(source)
        self._ledger = usage.SharedUsage(source.client)
        self._roles = RoleLeases(source.client)
        self._gate, self._token_header = gate, token_header

    def application(self, hosts: Collection[str]) -> web.Application:
        app = web.Application(
            middlewares=[guard(hosts), _errors], client_max_size=MAX_REQUEST_BYTES
        )
        app.on_response_prepare.append(add_headers)
        app.add_routes(
            [
                web.get("/", _page),
                web.static("/static", _STATIC),
                web.get("/healthz", _alive),
                web.get("/readyz", self._ready),
                web.get("/api/status", self._status),
                *(web.get(f"/api/{name}", self._screen(view)) for name, view in _SCREENS.items()),
                web.get(_JOB, self._job),
                web.get(f"{_JOB}/explanation", self._explanation),
                web.post(_JOB, self._control_job),
                web.get("/api/queues/{name:.+}", self._queue),
                web.post("/api/queues/{name:.+}", self._control_queue),
                web.get("/api/usage", self._usage),
                web.get("/api/usage.csv", self._usage_csv),
                web.post("/api/what-if", self._what_if),
            ]
        )
        return app

    async def _user(self, request: web.Request) -> User:
        """By the SSO proxy's header if there is one, else by the token or key from the page."""
        headers = request.headers
        secret = headers.get(self._token_header) or headers.get("Authorization", "")
        if user := await self._gate.user(secret.removeprefix("Bearer ").strip()):
            self.visited.set()
            return user
        raise _Unknown(self._gate.method)

    async def _context(self, request: web.Request) -> tuple[User, ViewContext]:
        user, engine = await self._user(request), self._engine
        if not self._source.synced:
            raise _Loading("the cluster is still being read")
        picture = engine.picture()
        sight = await user.sight(picture)
        if sight.namespaces is not None and not sight.namespaces:
            raise Forbidden(f"{user.name} may not list the pods and PodGroups of any namespace")
        return user, ViewContext(picture, engine.forecast, sight, request.query)

    async def _ready(self, request: web.Request) -> web.Response:
        return web.Response(text="ok") if self._source.synced else web.Response(status=503)

    async def _status(self, request: web.Request) -> web.Response:
        user, source, engine = await self._user(request), self._source, self._engine
        status = {
            "user": user.name,
            "cluster": source.name,
            "live": source.client is not None,
            "now": source.now,
            "trouble": source.trouble,
            "revision": engine.revision() if source.synced else None,
            "unit": engine.picture().unit if source.synced else None,
            "forecast": engine.has_forecast,
            "forecastFailed": engine.forecast_error is not None,
            "configKnown": source.settings.config_text is not None,
        }
        return web.json_response(status)

    def _screen(
        self, view: Callable[[ViewContext], Json]
    ) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            _, context = await self._context(request)
            return web.json_response(view(context))

        return handle

    async def _job(self, request: web.Request) -> web.Response:
        user, context = await self._context(request)
        work = context.find(request.match_info["id"])
        shown = jobs.job(context, work)
        shown["actions"] = await controls.job_actions(user, self._source, work)
        if target := controls.target_of(self._source, work):
            shown["uid"] = target.metadata.uid
            shown["target"] = f"{target.kind.name} {target.metadata.key}"
        return web.json_response(shown)

    async def _explanation(self, request: web.Request) -> web.Response:
        _, context = await self._context(request)
        said = await self._engine.explain(context.find(request.match_info["id"]))
        (said,) = with_warnings([said], await self._roles.stopped())
        return web.json_response(answers.answer(said, context.sight))

    async def _control_job(self, request: web.Request) -> web.Response:
        user, context = await self._context(request)
        order = await _read(request, controls.ControlRequest)
        work = context.find(request.match_info["id"])
        await controls.control_job(user, self._source, work, order)
        log.info("%s asked to %s %s", user.name or "the user", order.action, work.id)
        return web.json_response({})

    async def _queue(self, request: web.Request) -> web.Response:
        user, context = await self._context(request)
        shown = queues.queue(context, name := request.match_info["name"])
        seen = controls.find_queue(self._source, name)
        shown |= {"uid": seen and seen.metadata.uid}
        return web.json_response(shown | {"actions": await controls.queue_actions(user, seen)})

    async def _control_queue(self, request: web.Request) -> web.Response:
        user, context = await self._context(request)
        order, name = await _read(request, controls.ControlRequest), request.match_info["name"]
        seen = controls.find_queue(self._source, name) if context.sight.sees_queue(name) else None
        await controls.control_queue(user, seen, order)
        log.info("%s asked to %s queue %s", user.name or "the user", order.action, name)
        return web.json_response({})

    async def _usage(self, request: web.Request) -> web.Response:
        user, context = await self._context(request)
        return web.json_response(usage.usage(context, await self._ledger.read(user, context)))

    async def _usage_csv(self, request: web.Request) -> web.Response:
        reading = await self._ledger.read(*await self._context(request))
        return web.Response(text=usage.usage_csv(reading), content_type="text/csv")

    async def _what_if(self, request: web.Request) -> web.Response:
        user, context = await self._context(request)
        proposal = await _read(request, Proposal)
        try:
            found = await self._engine.what_if(user.name, proposal, context.sight)
        except UserError as error:
            raise type(error)(context.sight.masked(str(error))) from error
        submitted = with_warnings(found.submitted, await self._roles.stopped())
        return web.json_response(what_if.outcome(context, found._replace(submitted=submitted)))


async def _read(request: web.Request, model: type[_M]) -> _M:
    try:
        return model.model_validate_json(await request.read())
    except ValidationError as error:
        raise UserError(first_problem(error)) from error


async def _page(request: web.Request) -> web.FileResponse:
    return web.FileResponse(_STATIC / "index.html")


async def _alive(request: web.Request) -> web.Response:
    return web.Response(text="ok")


@web.middleware
async def _errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPRequestEntityTooLarge:
        return refusal(413, f"the request is larger than {MAX_REQUEST_BYTES >> 20} MiB")
    except _Unknown as error:
        return web.json_response({"error": "sign in first", "method": str(error)}, status=401)
    except ApiError as error:
        return refusal(502 if error.transient else error.status, str(error))
    except UserError as error:
        return refusal(_STATUSES.get(type(error), 400), str(error))
