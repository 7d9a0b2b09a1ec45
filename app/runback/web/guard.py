"""Who may ask what: the check that every request passes before any page sees it, and signing in."""

import hmac
import re
import time
from urllib.parse import urlencode, urlsplit

from fastapi import APIRouter, Response
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from runback.web.request_context import Context, see
from runback_proxy.gateway.access import TOKEN_VARIABLE, Access
from runback_proxy.gateway.routing import RejectedRequest
from runback_proxy.gateway.upstreams import is_loopback

COOKIE = "runback-session"
SESSION_SECONDS = 14 * 24 * 3600
SIGN_IN = "/sign-in"
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    # With no referrer at all, browsers would send our own forms from the origin `null`.
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
}
router = APIRouter()

# A browser takes `//host` and `/\host` for another site.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")


class Guard:
    """Middleware that refuses foreign hosts, foreign origins and strangers, and sets the safety headers."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        is_static = scope["path"].startswith("/static/")

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = {"cache-control": "no-cache" if is_static else "no-store"}
                MutableHeaders(scope=message).update(_HEADERS | caching)
            await send(message)

        is_public = is_static or scope["path"] in (SIGN_IN, "/healthz")
        await (self._refusal(Request(scope), is_public) or self._app)(scope, receive, send_guarded)

    def _refusal(self, request: Request, is_public: bool) -> Response | None:
        token, host = self._access.token, request.headers.get("host", "").lower()
        # Any web page can point a name of its own at loopback. With a token, it would still lack our cookie.
        if not token and not _names_loopback(host):
            return PlainTextResponse(f"Without {TOKEN_VARIABLE}, Runback answers only at localhost.", 403)
        origin = request.headers.get("origin")
        is_reading = request.method in ("GET", "HEAD")
        if not (is_reading and origin is None) and origin not in (f"http://{host}", f"https://{host}"):
            return PlainTextResponse("This request did not come from Runback's own pages.", 403)
        if not token or is_public or _is_session(request.cookies.get(COOKIE, ""), token):
            return None
        try:
            self._access.check_own_route(request.scope["headers"])
        except RejectedRequest:
            if not is_reading:
                return PlainTextResponse(
                    "You are signed out. Sign in from another tab, then reload this.", 401
                )
            wanted = request.scope["raw_path"] + b"?" + request.scope["query_string"]
            return RedirectResponse(f"{SIGN_IN}?{urlencode({'then': wanted.rstrip(b'?')})}", 303)
        return None


def new_session(token: str) -> str:
    """The cookie gives nothing of the token away, and is void once the token changes."""
    return _signed(str(int(time.time()) + SESSION_SECONDS), token)


def _signed(expiry: str, token: str) -> str:
    return f"{expiry}.{hmac.new(token.encode(), f'{COOKIE} {expiry}'.encode(), 'sha256').hexdigest()}"


def _is_session(cookie: str, token: str) -> bool:
    expiry = cookie.partition(".")[0]
    return hmac.compare_digest(cookie.encode(), _signed(expiry, token).encode()) and int(expiry) > time.time()


def _names_loopback(host: str) -> bool:
    try:
        return "@" not in host and is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


@router.get(SIGN_IN)
def sign_in_form(context: Context) -> Response:
    return context.page("sign_in.html", wrong=False) if context.site.settings.access.token else see("/")


@router.post(SIGN_IN)
def sign_in(context: Context) -> Response:
    token, given = context.site.settings.access.token, context.form.get("token", "").strip()
    if not token or not hmac.compare_digest(given.encode(errors="replace"), token.encode()):
        return context.page("sign_in.html", 401, wrong=True)
    then = context.query.get("then", "")
    response = see(then if _OWN_PAGE.fullmatch(then) else "/")
    is_secure = context.request.headers["origin"].startswith("https:")
    response.set_cookie(COOKIE, new_session(token), SESSION_SECONDS, httponly=True, secure=is_secure)
    return response


@router.post("/sign-out")
def sign_out() -> Response:
    response = see(SIGN_IN)
    response.delete_cookie(COOKIE)
    return response
