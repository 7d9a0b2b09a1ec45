"""The `sql` checks of a scenario, and what they make of the rows that a query gave."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from runback_proxy.jsontext import Json
from runback_replay.basics.values import is_number, same, show, text_keys
from runback_replay.basics.yamlfile import Section

Row = dict[str, Json]
_Value = Annotated[Any, BeforeValidator(text_keys)]
# Null is a value that a check may ask for.
_UNSET = "<unset>"


class SqlCheck(Section):
    """A query, and the one `value`, the `rows` or the `count` of rows that it must give.

    A row is a list of all its values, or an object with some of its columns. Rows match in any order unless
    the check is `ordered`.
    """

    query: Annotated[str, Field(pattern=r"\S")]
    value: _Value = _UNSET
    rows: list[_Value] | None = None
    count: Annotated[int, Field(ge=0)] | None = None
    ordered: bool = False

    @model_validator(mode="after")
    def _tests_one_thing(self) -> Self:
        if (self.value != _UNSET) + (self.rows is not None) + (self.count is not None) != 1:
            raise ValueError("a SQL check needs exactly one of: value, rows, count")
        return self

    @property
    def title(self) -> str:
        text = " ".join(self.query.split())
        return text if len(text) <= 100 else text[:99] + "…"

    def difference(self, columns: Sequence[str], rows: Sequence[Sequence[Json]]) -> str | None:
        """None when the check holds. ValueError when no rows of these columns could meet it."""
        if self.count is not None:
            found = None if len(rows) == self.count else f"expected {_rows(self.count)}, got {len(rows)}"
        elif self.rows is not None:
            found = self._compare([_by_position(row, columns) for row in self.rows], columns, rows)
        elif len(columns) != 1:
            raise ValueError(f"`value` needs a query of one column, and this has {len(columns)}")
        elif len(rows) != 1:
            found = f"expected {show(self.value)}, got {_rows(len(rows))}"
        else:
            got = rows[0][0]
            found = None if _equal(self.value, got) else f"expected {show(self.value)}, got {show(got)}"
        return found and f"{self.title}: {found}"

    def _compare(
        self, wanted: list[dict[int, Json]], columns: Sequence[str], rows: Sequence[Sequence[Json]]
    ) -> str | None:
        fitting = [
            [
                index
                for index, row in enumerate(rows)
                if (index == place or not self.ordered) and all(_equal(v, row[i]) for i, v in cells.items())
            ]
            for place, cells in enumerate(wanted)
        ]
        taken: dict[int, int] = {}

        # Rows that name only some columns can fit several, so the first fit is not always the one to keep.
        def seat(place: int, tried: set[int]) -> bool:
            for index in sorted(fitting[place], key=taken.__contains__):
                if index not in tried:
                    tried.add(index)
                    if index not in taken or seat(taken[index], tried):
                        taken[index] = place
                        return True
            return False

        lacking = [
            {columns[i]: value for i, value in cells.items()}
            for place, cells in enumerate(wanted)
            if not seat(place, set())
        ]
        extra = [dict(zip(columns, row, strict=True)) for i, row in enumerate(rows) if i not in taken]
        if not lacking and not extra:
            return None
        return f"expected {_listed(lacking)}, got {_listed(extra)}"


def _by_position(row: Json, columns: Sequence[str]) -> dict[int, Json]:
    if isinstance(row, dict):
        names = [column.lower() for column in columns]
        for name in row:
            if name.lower() not in names:
                raise ValueError(f"the query has no column {name}, only {', '.join(columns)}")
        return {names.index(name.lower()): value for name, value in row.items()}
    values = row if isinstance(row, list) else [row]
    if len(values) != len(columns):
        raise ValueError(f"the row {show(row)} does not have the query's {len(columns)} columns")
    return dict(enumerate(values))


def _equal(wanted: Json, got: Json) -> bool:
    """SQLite keeps true as 1."""
    return same(int(wanted) if isinstance(wanted, bool) and is_number(got) else wanted, got)


def _rows(count: int) -> str:
    return f"{count} row{'s' * (count != 1)}"


def _listed(rows: Sequence[Row]) -> str:
    if not rows:
        return "no such row"
    return f"the row {show(rows[0])}" + (f" and {len(rows) - 1} more" if len(rows) > 1 else "")
