"""Who is signed in: an empty file for each session, so that signing out holds through a restart.

They are kept beside the store and not in it. The app may start before there is a store, and a store that was
restored from a backup would bring back the sessions that had been ended since.
"""

import hmac
import secrets
import time
from contextlib import suppress
from pathlib import Path

from runback_proxy.errors import RunbackError

SESSION_SECONDS = 14 * 24 * 3600


class Sessions:
    """A file's name gives away neither the cookie nor the token, and a new token finds none of the files."""

    def __init__(self, db: str, token: str) -> None:
        beside = Path(".runback/sessions" if "://" in db else f"{db}.sessions")
        self._folder, self._token = beside.expanduser().absolute(), token

    def begin(self) -> str:
        """The new session's cookie."""
        cookie = secrets.token_urlsafe(32)
        try:
            for folder in (self._folder.parent, self._folder):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for path in self._folder.iterdir():
                if not _is_live(path):
                    path.unlink(missing_ok=True)
            self._file(cookie).touch(0o600)
        except OSError as error:
            raise RunbackError(f"Cannot keep a session in {self._folder}: {error.strerror}.") from None
        return cookie

    def has(self, cookie: str) -> bool:
        return _is_live(self._file(cookie))

    def end(self, cookie: str) -> None:
        try:
            self._file(cookie).unlink(missing_ok=True)
        except OSError as error:
            raise RunbackError(f"You are still signed in. {self._folder}: {error.strerror}.") from None

    def _file(self, cookie: str) -> Path:
        return self._folder / hmac.new(self._token.encode(), cookie.encode(), "sha256").hexdigest()


def _is_live(path: Path) -> bool:
    with suppress(OSError):
        return time.time() - path.stat().st_mtime < SESSION_SECONDS
    return False
