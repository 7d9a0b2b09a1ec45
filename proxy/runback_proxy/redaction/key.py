"""The secret that pseudonyms are made with."""

import contextlib
import os
import secrets
import tempfile
from pathlib import Path

from runback_proxy.errors import RunbackError

KEY_VARIABLE = "RUNBACK_REDACTION_KEY"
KEY_FILE = "redaction.key"
_MIN_LENGTH = 16


def load_key(folder: Path) -> bytes:
    """The key from the environment, or else from a private file in `folder`, which is made on first use.

    The file holds the key as text, so that it can be copied into the variable on another machine.
    """
    if given := os.environ.get(KEY_VARIABLE, "").strip():
        return _checked(os.fsencode(given), KEY_VARIABLE)
    path = folder / KEY_FILE
    try:
        if not path.exists():
            _create(path)
        return _checked(path.read_bytes().strip(), str(path))
    except OSError as error:
        raise RunbackError(
            f"Cannot use the redaction key {path}: {(error.strerror or str(error)).lower()}. "
            f"You can give a key in {KEY_VARIABLE} instead."
        ) from None


def _checked(key: bytes, source: str) -> bytes:
    if len(key) < _MIN_LENGTH:
        raise RunbackError(f"{source}: a redaction key needs at least {_MIN_LENGTH} characters.")
    return key


def _create(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        draft.write(secrets.token_hex(32).encode() + b"\n")
        draft.flush()
        os.fsync(draft.fileno())
        # A link, unlike a rename, fails if another process was first. Both then read the same whole key.
        with contextlib.suppress(FileExistsError):
            os.link(draft.name, path)
