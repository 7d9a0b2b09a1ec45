"""The proxy's own routes, and the app that puts them beside the forwarder."""

import time
from collections.abc import Callable
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, FastAPI, Path, Request
from fastapi.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from runback_proxy.exchange import Label
from runback_proxy.gateway.access import Access
from runback_proxy.gateway.handover import Handover
from runback_proxy.gateway.routing import RejectedRequest
from runback_proxy.jsontext import JsonObject
from runback_proxy.traffic import Outcome

_OWN_PATHS = ("/runback/", "/healthz", "/readyz", "/metrics")
_MAX_LABEL_BYTES = 1 << 16


class _PostedOutcome(msgspec.Struct):
    """The body with which a team's system labels a conversation."""

    outcome: str


def refusal_response(refusal: RejectedRequest) -> Response:
    return Response(refusal.body, refusal.status, media_type="application/json")


def own_routes(
    access: Access,
    handover: Handover,
    status: Callable[[], JsonObject],
    metrics: Callable[[], str],
    stopping: Callable[[], bool],
) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.exception_handler(RejectedRequest)
    async def refuse(_: Request, refusal: RejectedRequest) -> Response:
        return refusal_response(refusal)

    @app.api_route("/healthz", methods=["GET", "HEAD"])
    async def healthz() -> Response:
        return JSONResponse({"status": "ok"})

    @app.api_route("/readyz", methods=["GET", "HEAD"])
    async def readyz() -> Response:
        """A failing recorder leaves the proxy ready: taking it out of rotation would harm traffic."""
        return JSONResponse({"status": "stopping"}, 503) if stopping() else JSONResponse({"status": "ok"})

    async def check_access(request: Request) -> None:
        access.check_own_route(request.headers.raw)

    @app.get("/metrics", dependencies=[Depends(check_access)])
    async def get_metrics() -> Response:
        return Response(metrics(), media_type="text/plain; version=0.0.4")

    guarded = APIRouter(prefix="/runback", dependencies=[Depends(check_access)])

    @guarded.get("/status")
    async def get_status() -> Response:
        return JSONResponse(status())

    @guarded.post("/conversations/{key:path}/outcome")
    async def post_outcome(key: Annotated[str, Path(min_length=1)], request: Request) -> Response:
        outcome = await _read_outcome(request)
        if not handover.add_label(Label(key, outcome, time.time())):
            raise RejectedRequest(503, "spool_full", "the outcome could not be kept. Post it again later.")
        return JSONResponse({"conversation": key, "outcome": outcome}, 202)

    app.include_router(guarded)
    return app


def beside(own: ASGIApp, forwarder: ASGIApp) -> ASGIApp:
    """Calls skip FastAPI, whose middleware and routing would cost more than forwarding does."""

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await (own if scope["path"].startswith(_OWN_PATHS) else forwarder)(scope, receive, send)

    return app


async def _read_outcome(request: Request) -> Outcome:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_LABEL_BYTES:
            raise RejectedRequest(413, "request_too_large", "the body is too large for an outcome.")
    try:
        posted = msgspec.json.decode(body, type=_PostedOutcome)
        outcome: Outcome = msgspec.convert(posted.outcome.strip().lower(), Outcome)
    except (ValueError, msgspec.DecodeError, RecursionError):
        message = 'the body must be {"outcome": "success"}, or the same with "failure" or "unknown".'
        raise RejectedRequest(400, "bad_outcome", message) from None
    return outcome
