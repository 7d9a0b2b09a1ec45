"""Who may use the proxy's own routes, and the keys that it holds."""

import hmac

from msgspec import Struct

from runback_proxy.gateway.routing import KEY_HEADERS, Headers, RejectedRequest
from runback_proxy.gateway.upstreams import Upstream

TOKEN_VARIABLE = "RUNBACK_TOKEN"


class Access(Struct, frozen=True):
    """The check of the proxy's token. `loopback` says that only this machine can connect."""

    token: str | None
    loopback: bool

    def check_own_route(self, headers: Headers) -> None:
        if self.token:
            self._check_token(self.token, headers)
        elif not self.loopback:
            raise RejectedRequest(
                401, "token_needed", f"start the proxy with {TOKEN_VARIABLE} to use this route."
            )
        elif any(name == b"origin" for name, _ in headers):
            # Any web page can make a browser post to a loopback address.
            raise RejectedRequest(
                403, "token_needed", "this route does not answer web pages without a token."
            )

    def check_forwarding(self, upstream: Upstream, headers: Headers) -> None:
        if self.token and upstream.holds_key:
            self._check_token(self.token, headers)

    @staticmethod
    def _check_token(token: str, headers: Headers) -> None:
        """The token may stand wherever an SDK puts its API key."""
        for name, value in headers:
            if name in KEY_HEADERS or name == b"x-runback-token":
                given = value[7:].strip() if value[:7].lower() == b"bearer " else value
                if hmac.compare_digest(given, token.encode()):
                    return
        raise RejectedRequest(401, "invalid_api_key", f"send the proxy's {TOKEN_VARIABLE} as the API key.")
