"""The `[redact]` table of `runback.toml`, and the secret key that pseudonyms are made with."""

import contextlib
import os
import re
import secrets
import tempfile
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from runback_proxy.config import read_table
from runback_proxy.errors import RunbackError

KEY_VARIABLE = "RUNBACK_REDACTION_KEY"
KEY_FILE = "redaction.key"
_MIN_LENGTH = 16
_REGIONS = ("US", "GB")


class RedactionSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """What to redact.

    `patterns` are regular expressions. `fields` are JSON keys, or paths such as `customer.name`.
    `regions` are those whose phone numbers are known without a country code. `pseudonyms` overrules the
    scheme that a store or suite has. `spans` is what live spans do with text that may yet be redacted.
    """

    emails: bool = True
    phones: bool = True
    cards: bool = True
    patterns: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    regions: tuple[str, ...] = _REGIONS
    pseudonyms: Literal[1, 2] | None = None
    spans: Literal["withhold", "delay"] = "withhold"

    @property
    def learns_words(self) -> bool:
        """Whether any word of a conversation may turn out to be personal, once a later message shows it."""
        return bool(self.fields or self.patterns)

    def __post_init__(self) -> None:
        if self.regions != _REGIONS:
            from phonenumbers import SUPPORTED_REGIONS

            force_setattr(self, "regions", tuple(region.upper() for region in self.regions))
            for region in sorted(set(self.regions) - SUPPORTED_REGIONS):
                raise ValueError(
                    f"the region {region!r} is not a country's two-letter code, such as GB or DE"
                )
        for pattern in self.patterns:
            try:
                matches_nothing = re.compile(pattern).fullmatch("")
            except (re.error, OverflowError) as error:
                raise ValueError(f"the pattern {pattern!r} is not a regular expression: {error}") from None
            if matches_nothing:
                raise ValueError(f"the pattern {pattern!r} matches empty text")
        # "first_name, last_name" means both, and would otherwise redact nothing without a word.
        listed = (part.strip() for field in self.fields if "," in field for part in field.split(","))
        force_setattr(self, "fields", (*self.fields, *(p for p in listed if p and p not in self.fields)))
        for field in self.fields:
            if not all(any(map(str.isalnum, key)) for key in field.split(".")):
                raise ValueError(f"the field {field!r} is not a key, or keys joined by dots")


def read_redaction(config: Path | None, *, asked: bool) -> RedactionSettings | None:
    """The file's table. Without one, the defaults if `--redact` asked for them."""
    return read_table(config, "redact", RedactionSettings) or (RedactionSettings() if asked else None)


def key_folder(db: str) -> Path:
    """Where the key for this store is kept."""
    return Path(".runback") if "://" in db else Path(db).expanduser().parent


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
