"""Cheap private copies of a benchmark's database.

Loading the airline database and hashing it cost more than all the rest of a trial. So it is loaded once, a
trial copies only the records that it touches, and only those are compared.
"""

import json
import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from runback_proxy.jsontext import Json, JsonObject


@dataclass(frozen=True, slots=True)
class State:
    """A benchmark's database at one moment.

    `exact` is equal for two states just when the benchmark's hashes of them are.
    """

    document: JsonObject
    exact: Mapping[tuple[str, ...], str | None]


class Table(dict[str, Any]):
    """Records by id. One is shared with every other trial until a tool is handed it."""

    def __init__(self, shared: dict[str, Any]) -> None:
        super().__init__(shared)
        self._shared = shared
        self.reading = False

    def __getitem__(self, key: str) -> Any:
        record = super().__getitem__(key)
        if record is self._shared.get(key):
            record = self[key] = _copy(record)
        return record

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401 (this is `get`)

    def values(self) -> Any:
        self._before_scan()
        return super().values()

    def items(self) -> Any:
        self._before_scan()
        return super().items()

    def _before_scan(self) -> None:
        """A search may go through the shared records. Any other tool might change what it finds."""
        if not self.reading:
            for key in self:
                self[key]


class Pristine:
    """A database as it was loaded, by its top-level fields."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields = fields
        self._document = {name: json.loads(_spell(value)) for name, value in fields.items()}

    def fork(self) -> dict[str, Any]:
        return {
            name: Table(value) if isinstance(value, dict) else _copy(value)
            for name, value in self._fields.items()
        }

    def state(self, fields: Mapping[str, Any]) -> State:
        """The state of a fork. Its document shares whatever has not changed."""
        document: dict[str, Json] = dict(self._document)
        exact: dict[tuple[str, ...], str | None] = {}
        for name, value in fields.items():
            shared = self._fields[name]
            if not isinstance(shared, dict):
                text = exact[name,] = _spell(value)
                document[name] = json.loads(text)
            elif changed := _changed(shared, value):
                records = document[name] = dict(self._document[name])
                for key, spelled in changed.items():
                    exact[name, key] = spelled
                    if spelled is None:
                        del records[key]
                    else:
                        records[key] = json.loads(spelled)
        return State(document, exact)


@contextmanager
def only_reading(fields: Mapping[str, Any], reading: bool) -> Iterator[None]:
    """Lets the tool that runs inside scan a fork's tables without copying them, if it is a read."""
    tables = [value for value in fields.values() if isinstance(value, Table)]
    for table in tables:
        table.reading = reading
    try:
        yield
    finally:
        for table in tables:
            table.reading = False


def _changed(shared: dict[str, Any], table: dict[str, Any]) -> dict[str, str | None]:
    changed: dict[str, str | None] = dict.fromkeys(shared.keys() - table.keys())
    for key, record in dict.items(table):
        before = shared.get(key)
        if record is not before and (text := _spell(record)) != _spell(before):
            changed[key] = text
    return changed


def _spell(value: Any) -> str:
    """As the benchmark spells a value before it hashes it, so that `25` is not `25.0`."""
    return json.dumps(value, sort_keys=True, default=_plain)


def _plain(value: object) -> object:
    return value.model_dump(warnings=False) if isinstance(value, BaseModel) else str(value)


def _copy(value: Any) -> Any:
    """Several times faster than `deepcopy`. The bytes never leave this function."""
    return pickle.loads(pickle.dumps(value))
