"""Exchanging the token for a cookie."""

import hmac
import re

from fastapi import APIRouter, Response

from runback.web.guard import COOKIE, SESSION_SECONDS, SIGN_IN, new_session
from runback.web.visit import ThisVisit, see

router = APIRouter()

# A browser takes `//host` and `/\host` for another site.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")


@router.get(SIGN_IN)
def form(visit: ThisVisit) -> Response:
    return visit.page("sign_in.html", wrong=False) if visit.site.settings.access.token else see("/")


@router.post(SIGN_IN)
def sign_in(visit: ThisVisit) -> Response:
    token, given = visit.site.settings.access.token, visit.form.get("token", "").strip()
    if not token or not hmac.compare_digest(given.encode(errors="replace"), token.encode()):
        return visit.page("sign_in.html", 401, wrong=True)
    then = visit.query.get("then", "")
    response = see(then if _OWN_PAGE.fullmatch(then) else "/")
    is_secure = visit.request.headers["origin"].startswith("https:")
    response.set_cookie(COOKIE, new_session(token), SESSION_SECONDS, httponly=True, secure=is_secure)
    return response


@router.post("/sign-out")
def sign_out() -> Response:
    response = see(SIGN_IN)
    response.delete_cookie(COOKIE)
    return response
