"""Setting outcomes: the words that people write for one, and labels in bulk from a spreadsheet's CSV file."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_proxy.textfile import read_text
from runback_proxy.traffic import Outcome

_WORDS: dict[Outcome, str] = {
    "success": "success successful succeeded pass passed ok good correct resolved yes y true 1 1.0 1,0 ✓ ✔",
    "failure": "failure failed fail unsuccessful bad wrong incorrect unresolved no n false 0 0.0 0,0 ✗ ✘",
    "unknown": "unknown unlabelled unlabeled ?",
}
_MEANINGS = {word: outcome for outcome, words in _WORDS.items() for word in words.split()}
# In order of preference, for a sheet that has several, and spelled as `_header_word` leaves them.
_KEY_HEADERS = ("conversationid", "conversation", "responseid", "response", "tag", "id", "key", "tags")
_OUTCOME_HEADERS = ("outcome", "label", "verdict", "result", "success", "passed", "status")
_DELIMITERS = ",;\t|"

_Rows = Sequence[tuple[int, list[str]]]
_MOST_PROBLEMS = 10


def parse_outcome(word: str) -> Outcome:
    """Raises `ValueError` for a word that names no outcome."""
    try:
        return _MEANINGS[word.strip().casefold()]
    except KeyError:
        raise ValueError(
            f"{word!r} is not an outcome; write success, failure or unknown (or pass/fail, yes/no, 1/0)"
        ) from None


@dataclass(frozen=True, slots=True)
class LabelRow:
    """One row of a sheet of labels.

    `outcome` is the cell as written, which may be empty or no outcome at all.
    """

    line: int
    key: str
    outcome: str


def read_labels(path: Path) -> list[LabelRow]:
    text = read_text(path, legacy_encoding="cp1252")
    if "\0" in text:
        raise RunbackError(f"{path}: this is not a text file. Save the sheet as CSV.")
    if not text.strip():
        raise RunbackError(f"{path}: the file is empty")
    readings = [list(_split(path, f"{text}\n\0", delimiter)) for delimiter in _DELIMITERS]
    for headed in (True, False):
        for *rows, (line, end) in readings:
            labels = _under_header(path, rows) if headed else _without_header(rows)
            # An open quote swallows the remaining rows, and with them the NUL that marks the end.
            if labels is not None and end != ["\0"]:
                raise RunbackError(f"{path}, line {line}: a quote is never closed")
            if labels is not None:
                return labels
    raise RunbackError(
        f"{path}: cannot find the columns. Name one conversation, response id or tag, and one outcome."
    )


def _split(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line on which it starts."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise RunbackError(f"{path}, line {line}: invalid CSV: {error}") from None


def _header_word(cell: str) -> str:
    return re.sub(r"[\W_]+", "", cell.casefold())


def _under_header(path: Path, rows: _Rows) -> list[LabelRow] | None:
    for index, (line, cells) in enumerate(rows):
        words = [_header_word(cell) for cell in cells]
        key_columns = [words.index(header) for header in _KEY_HEADERS if header in words]
        outcome = next((header for header in _OUTCOME_HEADERS if header in words), None)
        if not key_columns or outcome is None:
            continue
        if words.count(outcome) > 1:
            raise RunbackError(f"{path}, line {line}: two columns are named `{outcome}`")
        # A sheet put together from several exports repeats its header.
        body = [(n, row) for n, row in rows[index + 1 :] if row != cells and not _is_remark(row)]
        return [_label(number, row, key_columns, words.index(outcome)) for number, row in body]
    return None


def _is_remark(cells: list[str]) -> bool:
    return cells[0].startswith("# ")


def _without_header(rows: _Rows) -> list[LabelRow] | None:
    """Two columns need no names, if the first row shows that the second holds outcomes."""
    if not rows or len(rows[0][1]) < 2 or any(any(cells[2:]) for _, cells in rows):
        return None
    try:
        parse_outcome(rows[0][1][1])
    except ValueError:
        return None
    return [_label(line, cells, [0], 1) for line, cells in rows]


def _label(line: int, cells: list[str], key_columns: list[int], outcome_column: int) -> LabelRow:
    padded = dict(enumerate(cells))
    key = next(filter(None, map(padded.get, key_columns)), "")
    return LabelRow(line, key, padded.get(outcome_column, ""))


def label_key(store: Store, key: str, word: str) -> Mapping[str, Outcome]:
    """`key` is a conversation id, a provider response id or a tag, or else the start of an id."""
    try:
        outcome = parse_outcome(word)
    except ValueError as error:
        raise RunbackError(str(error)) from None
    labels = dict.fromkeys(store.find(key) or [store.conversation(key).id], outcome)
    store.label(labels)
    return labels


def label_rows(store: Store, path: Path, rows: Sequence[LabelRow]) -> Mapping[str, Outcome]:
    """Applies every row that has an outcome, or none. A key has to match in full."""
    labels: dict[str, Outcome] = {}
    first_rows: dict[str, LabelRow] = {}
    problems = []
    for row in filter(lambda row: row.outcome, rows):
        try:
            outcome = parse_outcome(row.outcome)
            if not (found := store.find(row.key) if row.key else []):
                raise ValueError(_unmatched(row.key))
            for conversation in found:
                first = first_rows.setdefault(conversation, row)
                if labels.setdefault(conversation, outcome) != outcome:
                    raise ValueError(
                        f"{row.key!r} makes conversation {conversation} {outcome}, "
                        f"but {first.key!r} on line {first.line} makes it {labels[conversation]}"
                    )
        except ValueError as error:
            problems.append(f"{path}, line {row.line}: {error}")
    if problems:
        more = [f"… and {len(problems) - _MOST_PROBLEMS:,} more"] * (len(problems) > _MOST_PROBLEMS)
        raise RunbackError("\n".join([*problems[:_MOST_PROBLEMS], *more, "Nothing was labelled."]))
    if not labels:
        raise RunbackError(f"{path}: no row has an outcome")
    store.label(labels)
    return labels


def _unmatched(key: str) -> str:
    if not key:
        return "the row has an outcome but names no conversation"
    mangled = "E+" in key and key[0].isdigit()
    hint = ". A spreadsheet has turned it into a number: format the column as text" if mangled else ""
    return f"no conversation has the id, response id or tag {key!r}{hint}"
