"""JSON files: one document, or one document after another as in JSON Lines."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from runback_proxy.errors import RunbackError
from runback_proxy.jsontext import Json
from runback_proxy.textfile import read_text

# A BOM in the middle is what `cat` leaves when it joins files saved on Windows.
_GAP = re.compile(r"[ \t\n\ufeff]*")


def read_documents(path: Path) -> Iterator[tuple[str, Json]]:
    """Each top-level value with its place. The items of a top-level array count as such values."""
    text = read_text(path)
    decoder = json.JSONDecoder()
    start, line = _skip_gap(text, 0), 1
    if start == len(text):
        raise RunbackError(f"{path}: the file is empty")
    counted = 0
    while start < len(text):
        line += text.count("\n", counted, start)
        counted = start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise RunbackError(_complaint(path, error, line)) from None
        except (RecursionError, ValueError):
            raise RunbackError(f"{path}, line {line}: a value is too deep or too long to read") from None
        if isinstance(value, list):
            for number, item in enumerate(value, 1):
                yield f"{path}, record {number}", item
        else:
            yield f"{path}, line {line}", value
        start = _skip_gap(text, end)


def _skip_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _complaint(path: Path, error: json.JSONDecodeError, first_line: int) -> str:
    cause = re.sub(r"( starting)? at$", "", error.msg).lower()
    if path.suffix.lower() in (".csv", ".tsv"):
        return f"{path} is not JSON. To load outcomes from a spreadsheet, use `runback label {path}`."
    if error.msg.startswith("Unterminated") or not error.doc[error.pos :].strip():
        last_line = error.doc.rstrip().count("\n") + 1
        return f"{path}, line {last_line}: invalid JSON: the file ends too early. Was it truncated?"
    # A line that was cut short is only noticed on the next one.
    began = f", in the value that starts on line {first_line}" if 1 < first_line < error.lineno else ""
    return f"{path}, line {error.lineno}, column {error.colno}: invalid JSON: {cause}{began}"
