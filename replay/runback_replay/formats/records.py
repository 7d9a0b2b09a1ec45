"""What the readers of every format share: JSON documents in a file, and the records in them."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, TypeVar

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.jsontext import Json
from runback_proxy.messages import Message
from runback_proxy.textfile import read_text
from runback_proxy.traffic import Call, Conversation

# A BOM in the middle is what `cat` leaves when it joins files saved on Windows.
_GAP = re.compile(r"[ \t\n\ufeff]*")
T = TypeVar("T")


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


@dataclass(frozen=True, slots=True)
class Record:
    """One conversation of a file.

    `named` says that the file gave the id. `errored` marks a benchmark trial that an outage cut short.
    `tools_known` is false where the file does not say which tools the agent had. `split` is the side and
    group that it had in the store that exported it.
    """

    conversation: Conversation
    place: str
    named: bool = False
    errored: bool = False
    tools_known: bool = False
    handed_off: bool | None = None
    split: tuple[Literal["train", "test"] | None, str] | None = None


@contextmanager
def reading(place: str) -> Iterator[None]:
    """Turns a decoder's complaint into a message that names the place."""
    try:
        yield
    except (ValueError, OverflowError) as error:
        cause = re.sub(r" - at `\$\.?([^`]*)`", r" at `\1`", str(error))
        raise RunbackError(f"{place}: {cause[:1].lower()}{cause[1:]}") from None
    except RecursionError:
        raise RunbackError(f"{place}: JSON is nested too deeply") from None


def decode_each(noun: str, decode: Callable[[Json], T], items: Iterable[Json]) -> tuple[T, ...]:
    decoded = []
    for number, item in enumerate(items, 1):
        try:
            decoded.append(decode(item))
        except ValueError as error:
            raise ValueError(f"{noun} {number}: {error}") from None
    return tuple(decoded)


def content_id(*content: Json) -> str:
    """An id that depends on the values in the file, and not on their spelling or on how we decode them."""
    return hashlib.sha256(jsontext.canonical(content).encode()).hexdigest()[:16]


def calls_of(messages: Sequence[Message], model: str | None) -> tuple[Call, ...]:
    """One call for each reply, where a file says nothing more. The reader gives them their ids."""
    return tuple(
        Call(id="", position=position, api="chat", model=model, message=message)
        for position, message in enumerate(messages)
        if message.role == "assistant"
    )


def in_utc(time: datetime) -> datetime:
    """A time without a zone is taken to be in UTC."""
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
