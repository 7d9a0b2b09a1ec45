"""Putting the app together, and serving it."""

import gc
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles

from runback.web import guard
from runback.web.pages import conversations, review, runs, scenarios, settling, traffic, trends
from runback.web.request_context import RequestContext
from runback.web.site import Settings, Site
from runback_proxy.errors import RunbackError
from runback_proxy.service.listening import listen
from runback_proxy.store.database import StoreError
from runback_proxy.store.opening import NoStoreError
from runback_replay.reports.as_html import stylesheet


def create_app(settings: Settings) -> FastAPI:
    site = Site(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with site.running():
            yield

    app = FastAPI(lifespan=lifespan, openapi_url=None, redirect_slashes=False)
    app.state.site = site
    for page in (traffic, conversations, review, scenarios, runs, settling, trends, guard):
        app.include_router(page.router)
    shared = stylesheet()
    app.add_api_route("/static/shared.css", lambda: Response(shared, media_type="text/css"))
    app.add_api_route("/healthz", lambda: Response("ok", media_type="text/plain"))
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in (RunbackError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(guard.Guard, access=settings.access, sessions=site.sessions)
    return app


def serve(settings: Settings, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Until SIGINT or SIGTERM."""
    app = create_app(settings)
    app.state.site.check()
    config = uvicorn.Config(
        app, log_level="warning", ws="none", server_header=False, timeout_graceful_shutdown=5
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again once it has stopped, and a stop that was asked for is no failure.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, server.handle_exit)
    # A search makes thousands of rows. Each full collection would walk all that was imported, too.
    gc.freeze()
    with listen(host, port) as listener:
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        server.run([listener])


def _explain(request: Request, error: Exception) -> Response:
    context = RequestContext(request)
    if isinstance(error, NoStoreError) and request.method != "GET":
        return context.page("problem.html", 409, problem=f"Nothing was saved. {error}")
    if isinstance(error, NoStoreError):
        return context.page("no_traffic.html", section=request.url.path.strip("/") or "traffic")
    if isinstance(error, RunbackError):
        status = 503 if isinstance(error, StoreError) else 404 if request.method == "GET" else 400
        return context.page("problem.html", status, problem=str(error))
    status = error.status_code if isinstance(error, HTTPException) else 404
    problem = str(error.detail) if isinstance(error, HTTPException) and status != 404 else None
    return context.page("problem.html", status, problem=problem or "There is no such page.")
