"""Who may ask what: the check that every request passes before any page sees it, and signing in."""

import hmac
import re
import secrets
from urllib.parse import urlencode, urlsplit

from fastapi import APIRouter, Response
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from runback.web.request_context import Context, see
from runback.web.sessions import SESSION_SECONDS, Sessions
from runback_proxy.gateway.access import TOKEN_VARIABLE, Access
from runback_proxy.gateway.routing import RejectedRequest
from runback_proxy.gateway.upstreams import is_loopback

COOKIE = "runback-session"
_REVIEWER = "runback-reviewer"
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
_NAME = re.compile(r"[0-9a-f]{16}")
_REVIEWER_RULES = f"Max-Age={365 * 24 * 3600}; Path=/; HttpOnly; SameSite=lax"


class Guard:
    """Middleware that refuses foreign hosts, foreign origins and strangers, and sets the safety headers."""

    def __init__(self, app: ASGIApp, access: Access, sessions: Sessions) -> None:
        self._app, self._access, self._sessions = app, access, sessions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request, is_static = Request(scope), scope["path"].startswith("/static/")
        is_public = is_static or scope["path"] in (SIGN_IN, "/healthz")
        # It only tells browsers apart, to deal them different conversations. It opens nothing.
        given = request.cookies.get(_REVIEWER, "")
        reviewer = request.state.reviewer = given if _NAME.fullmatch(given) else secrets.token_hex(8)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = {"cache-control": "no-cache" if is_static else "no-store"}
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS | caching)
                if reviewer != given and not is_public:
                    headers.append("set-cookie", f"{_REVIEWER}={reviewer}; {_REVIEWER_RULES}")
                # A script cannot read where a redirect leads, and `app.js` goes there itself.
                if message["status"] == 303 and "x-runback-script" in request.headers:
                    message["status"] = 200
            await send(message)

        await (self._refusal(request, is_public) or self._app)(scope, receive, send_guarded)

    def _refusal(self, request: Request, is_public: bool) -> Response | None:
        token, host = self._access.token, request.headers.get("host", "").lower()
        # Any web page can point a name of its own at loopback. With a token, it would still lack our cookie.
        if not token and not _names_loopback(host):
            return PlainTextResponse(f"Without {TOKEN_VARIABLE}, Runback answers only at localhost.", 403)
        origin = request.headers.get("origin")
        is_reading = request.method in ("GET", "HEAD")
        if not (is_reading and origin is None) and origin not in (f"http://{host}", f"https://{host}"):
            return PlainTextResponse("This request did not come from Runback's own pages.", 403)
        if not token or is_public or self._sessions.has(request.cookies.get(COOKIE, "")):
            return None
        try:
            self._access.check_own_route(request.scope["headers"])
        except RejectedRequest:
            if not is_reading:
                return PlainTextResponse("You are signed out. Sign in from another tab, then try again.", 401)
            wanted = request.scope["raw_path"] + b"?" + request.scope["query_string"]
            return RedirectResponse(f"{SIGN_IN}?{urlencode({'then': wanted.rstrip(b'?')})}", 303)
        return None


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
    response.set_cookie(
        COOKIE, context.site.sessions.begin(), SESSION_SECONDS, httponly=True, secure=is_secure
    )
    return response


@router.post("/sign-out")
def sign_out(context: Context) -> Response:
    context.site.sessions.end(context.request.cookies.get(COOKIE, ""))
    response = see(SIGN_IN)
    response.delete_cookie(COOKIE)
    return response
