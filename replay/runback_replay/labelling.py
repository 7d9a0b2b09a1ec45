"""Setting outcomes: of what one key names, or in bulk from a file."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_proxy.traffic import Outcome
from runback_replay.formats.labels import LabelRow
from runback_replay.formats.outcomes import parse_outcome

_MOST_PROBLEMS = 10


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
