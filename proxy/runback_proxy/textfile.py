"""Reading the text files that users bring, and writing ours without leaving half of one behind."""

import codecs
import os
from collections.abc import Iterable
from pathlib import Path

from runback_proxy.errors import RunbackError


def read_text(path: Path, *, legacy_encoding: str | None = None) -> str:
    """The file's text with `\\n` line ends, from UTF-8 or UTF-16, with or without a BOM.

    `legacy_encoding` is tried when the bytes are not UTF-8, for files that spreadsheets save.
    """
    try:
        data = path.read_bytes()
    except OSError as error:
        raise RunbackError(f"{path}: {_reason(error)}") from None
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        if legacy_encoding is None or utf16:
            line = data.count(b"\n", 0, error.start) + 1
            raise RunbackError(f"{path}, line {line}: not valid UTF-8 text. Save it as UTF-8.") from None
        text = data.decode(legacy_encoding, errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def write_text(path: Path, text: str | Iterable[str]) -> None:
    """Replace the file in one step, making its folder if need be. The text may come in pieces."""
    draft = path.parent / f".{path.name}.{os.getpid()}.tmp"
    try:
        if path.exists() and not path.is_file():
            raise RunbackError(f"Cannot write {path}: it is not a regular file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                file.writelines([text] if isinstance(text, str) else text)
            draft.replace(path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
    except OSError as error:
        raise RunbackError(f"Cannot write {path}: {_reason(error)}") from None


def _reason(error: OSError) -> str:
    if isinstance(error, FileNotFoundError):
        return "no such file"
    return (error.strerror or str(error)).lower()
