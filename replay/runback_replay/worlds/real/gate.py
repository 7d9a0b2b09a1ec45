"""Taking turns at a backend that cannot keep trials apart."""

import asyncio
import fcntl
import hashlib
import os
import tempfile
from pathlib import Path
from typing import BinaryIO

from runback_proxy.errors import RunbackError

_POLL_SECONDS = 0.02


async def take_turn(backend: str) -> BinaryIO:
    """Wait until the backend is free. Closing the result frees it, and so does a kill.

    The lock is a file's, so it also holds between runs, workers and test processes on this machine.
    """
    name = hashlib.sha256(backend.rstrip("/").encode(errors="replace")).hexdigest()[:16]
    path = Path(tempfile.gettempdir()) / f"runback-{os.getuid()}-{name}.lock"
    try:
        lock = os.fdopen(os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "rb")
    except OSError as error:
        raise RunbackError(f"Cannot lock the world with {path}: {error.strerror}") from None
    try:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return lock
            except BlockingIOError:
                await asyncio.sleep(_POLL_SECONDS)
    except BaseException:
        lock.close()
        raise
