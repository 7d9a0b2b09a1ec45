"""What each argument of a search tests.

A test has to hold for every row that was returned. Of those that do, the one that lets the fewest other rows
through is the least likely to hold by chance, and the argument's name breaks a near tie.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from runback_proxy.jsontext import Json
from runback_replay.basics import paths
from runback_replay.basics.values import is_id, is_number, leaves, names_an_id, words
from runback_replay.mining.tools.cases import ENOUGH
from runback_replay.worlds.learned.search.filters import DIRECTIONS, Row, folded, passes, point, values_of
from runback_replay.worlds.learned.search_rules import LOWER_BOUNDS, TEXT_TESTS, UPPER_BOUNDS, Filter, Test

_LOWER = frozenset("min minimum from after since start begin earliest above over gt gte lower".split())
_UPPER = frozenset("max maximum to before until till end latest below under lt lte upper through".split())
_DATE = frozenset("date time day datetime timestamp after before since until".split())
_QUERY = frozenset("query q search keyword keywords text term terms phrase question".split())
_INCLUDING = frozenset(["include", "including", "show", "with"])
_EXCLUDING = frozenset(["exclude", "hide", "skip", "without"])
_VAGUE = frozenset(["id", "is", "by", "of", "filter", "only", "at", "on"]) | _LOWER | _UPPER
_WILDCARDS = frozenset(["all", "any", "*"])
_OFF = _WILDCARDS | {"none", "null", "-1", "0", "false"}
_SORTING = frozenset(["sort", "sortby", "sortorder", "sortdirection", "orderby", "ordering"])
# In natural logarithms of odds: what a name is worth, and what convinces without one.
_NAME_IS_WORTH, _CONVINCING = 6.0, 8.0
_MOST_FIELDS, _MOST_ROWS, _MOST_VALUES = 60, 50, 20


@dataclass(frozen=True)
class Argument:
    """One argument, with each value that it had and the rows that came back."""

    name: str
    schema: Mapping[str, Any]
    uses: Sequence[tuple[Json, Sequence[Row]]]

    @cached_property
    def words(self) -> set[str]:
        return set(words(self.name))

    @cached_property
    def answered(self) -> list[tuple[Json, Sequence[Row]]]:
        return [(value, rows) for value, rows in self.uses if rows]

    @property
    def is_flag(self) -> bool:
        return (
            all(isinstance(v, bool) for v, _ in self.uses)
            if self.uses
            else self.schema.get("type") == "boolean"
        )

    @property
    def is_query(self) -> bool:
        return not _QUERY.isdisjoint(words(self.name)[-1:])

    @property
    def is_sort(self) -> bool:
        """A `direction` may also be inbound or outbound, and an `order` may be one that was placed."""
        name, listed = "".join(words(self.name)), self.schema.get("enum")
        values = [*(value for value, _ in self.uses), *(listed if isinstance(listed, list) else ())]
        if name in ("direction", "dir"):
            return all(folded(value) in DIRECTIONS for value in values)
        return name in _SORTING or (name == "order" and not any(map(is_id, values)))

    def holds(self, rule: Filter) -> Filter | None:
        """The rule, with the values that turn it off, if the rows bear it out. One call in 20 may be odd."""
        off = {folded(value): value for value in rule.all}
        allowed = faults = len(self.answered) // 20
        for value, rows in self.answered:
            if folded(value) not in off and not all(passes(rule, value, row) for row in rows):
                if folded(value) in _OFF:
                    off[folded(value)] = value
                elif (allowed := allowed - 1) < 0:
                    return None
        tested = sum(folded(value) not in off for value, _ in self.answered)
        return rule.model_copy(
            update={"all": list(off.values()), "guess": allowed < faults or tested < ENOUGH}
        )


def _stems(name: str) -> set[str]:
    return {word[:4] for word in words(name) if word not in _VAGUE}


class FilterFinder:
    """Finds each argument's test, given the rows that the tool has returned."""

    def __init__(self, rows: Sequence[Row], key: str | None) -> None:
        self._rows, self._key = rows[:: max(len(rows) // _MOST_ROWS, 1)], key
        columns: dict[str, list[Json]] = {}
        for row in self._rows:
            for place, leaf in leaves(row):
                pattern = tuple("*" if isinstance(part, int) else part for part in place)
                if len(place) == 2 and isinstance(place[1], str) and is_number(leaf):
                    # As in a price for each class, of which any may be under a limit.
                    columns.setdefault(paths.spell((place[0], "*")), []).append(leaf)
                if leaf is not None:
                    field = pattern[:-1] if isinstance(place[-1], int) else pattern
                    columns.setdefault(paths.spell(field), []).append(leaf)
        self._columns = dict(list(columns.items())[:_MOST_FIELDS])
        self._ordered = [name for name, values in self._columns.items() if all(map(point, values))]
        self._texts = [
            name
            for name, values in self._columns.items()
            if name not in self._ordered and all(isinstance(value, str) for value in values)
        ]

    def find(self, argument: Argument) -> Filter | None:
        """None where no field shows what the argument does."""
        if argument.is_flag and (flag := self._flag(argument)):
            return flag
        if not argument.is_query:
            scored = [found for rule in self._candidates(argument) if (found := self._scored(argument, rule))]
            if scored:
                return self._with_wildcards(argument, max(scored, key=lambda found: found[0])[1])
        return self._text(argument)

    def _candidates(self, argument: Argument) -> Iterator[Filter]:
        values = [value for value, _ in argument.uses if folded(value) not in _OFF]
        bounds = 2 * sum(point(value) is not None for value in values) >= len(values)
        tests: list[Test] = (
            ["at_least"] if argument.words & _LOWER else ["at_most"] if argument.words & _UPPER else []
        )
        for field in self._columns:
            yield Filter(test="equal", fields=[field])
            if field in self._ordered and bounds:
                yield from (Filter(test=test, fields=[field]) for test in tests or ("at_least", "at_most"))
            if self._is_date(field):
                yield Filter(test="starts_with", fields=[field])
            elif field in self._texts and values and all(isinstance(value, str) for value in values):
                yield Filter(test="contains", fields=[field])

    def _is_date(self, field: str) -> bool:
        first = self._columns[field][0]
        return field in self._ordered and isinstance(first, str) and "-" in first[1:]

    def _scored(self, argument: Argument, candidate: Filter) -> tuple[float, Filter] | None:
        rule = argument.holds(candidate)
        if rule is None:
            return None
        field, bound = rule.fields[0], rule.test in (*LOWER_BOUNDS, *UPPER_BOUNDS)
        directed = bool(argument.words & (_LOWER | _UPPER))
        values = list({folded(v): v for v, _ in argument.answered if v not in rule.all}.values())[
            :_MOST_VALUES
        ]
        shares = (sum(passes(rule, value, row) for row in self._rows) / len(self._rows) for value in values)
        gain = -sum(math.log(max(share, 1 / len(self._rows))) for share in shares)
        asked, have = _stems(argument.name), _stems(field)
        named = len(asked & have) / max(len(asked | have), 1)
        if not named and have and have <= _stems(str(argument.schema.get("description", ""))):
            named = 0.3
        dated = self._is_date(field) and bool(argument.words & _DATE or values)
        if bound:
            likely = (directed and (named > 0 or dated)) or (gain >= _CONVINCING and (dated or named > 0))
        elif not values:
            whole = rule.test == ("starts_with" if self._is_date(field) else "equal")
            likely = whole and (argument.name == field or (not directed and (named >= 0.5 or dated)))
        else:
            # Text is not equal by chance, as a small number or a flag may be.
            likely = (
                named > 0 or gain >= _CONVINCING or all(isinstance(v, str) and len(v) > 1 for v in values)
            )
        if not likely:
            return None
        score = gain + _NAME_IS_WORTH * (named + (argument.name == field)) + 0.1 * (rule.test == "equal")
        # `max_stops: 0` only ever finds rows with exactly 0.
        score += 1e3 * (bound and directed and argument.name != field)
        return score, rule.model_copy(update={"guess": rule.guess or (bound and gain < 1)})

    def _with_wildcards(self, argument: Argument, rule: Filter) -> Filter:
        """`all` among the schema's choices needs no row to show what it means."""
        listed = argument.schema.get("enum")
        if rule.test != "equal" or not isinstance(listed, list):
            return rule
        taken = {folded(value) for row in self._rows for value in values_of(row, rule)}
        off = [value for value in listed if folded(value) in _WILDCARDS - taken]
        return rule.model_copy(update={"all": list({folded(v): v for v in (*rule.all, *off)}.values())})

    def _flag(self, argument: Argument) -> Filter | None:
        """A flag such as `include_archived` lets in the rows that its name describes."""
        about = argument.words - _INCLUDING - _EXCLUDING
        if about == argument.words:
            return None
        off = argument.words.isdisjoint(_EXCLUDING)
        for field, values in self._columns.items():
            flagged = isinstance(values[0], bool) and about <= set(words(field))
            left: list[Any] = (
                [True] if flagged else [v for v in values if isinstance(v, str) and set(words(v)) == about]
            )
            if not left and not flagged and words(field)[-1:] in (["status"], ["state"]) and len(about) == 1:
                left = list(about)
            rule = left and argument.holds(Filter(test="none_of", fields=[field], values=left[:1], all=[off]))
            if rule:
                return rule.model_copy(update={"guess": rule.guess or left[0] not in values})
        return None

    def _text(self, argument: Argument) -> Filter | None:
        """A search of all the text. The rows that were left out may narrow it later."""
        values = [value for value, _ in argument.uses]
        texts = [name for name in self._texts if name != self._key]
        if not texts or not all(isinstance(value, str) for value in values):
            return None
        if not argument.is_query and not argument.answered:
            return None
        tests: list[Test] = ["all_words", "any_word"] if argument.is_query else ["all_words"]
        for test in tests:
            for fields in (texts, self._texts):
                if rule := argument.holds(Filter(test=test, fields=fields)):
                    return rule
        # It looks at more than the rows show, or at meaning.
        return Filter(test="any_word", fields=texts, guess=True) if argument.is_query else None


def stricter(rule: Filter) -> Iterator[Filter]:
    """The near variants of a test that let less through."""
    changes: list[dict[str, Any]] = []
    if rule.test in UPPER_BOUNDS:
        changes += [{"midnight": True}, {"test": "below"}]
    elif rule.test in LOWER_BOUNDS:
        changes += [{"test": "above"}]
    elif rule.test in TEXT_TESTS and len(rule.fields) > 1:
        changes += [{"fields": [name for name in rule.fields if name != field]} for field in rule.fields]
    changes += [{"test": "contains"}] if rule.test == "all_words" else []
    changes += [{"exact_case": True}] if rule.test in ("equal", "contains", "all_words") else []
    return (Filter(**dict(rule) | change) for change in changes)


def unshown(
    argument: Argument, seen: Sequence[tuple[Json, str, Json, Sequence[Row]]], key: str | None
) -> Filter:
    """What an argument does that no field shows.

    `seen` has each call's conversation, its other arguments, its value of this one, and its rows.
    """
    lists: dict[tuple[Json, str], dict[str, Sequence[Row]]] = {}
    for conversation, others, value, rows in seen:
        lists.setdefault((str(conversation), others), {})[folded(value)] = rows
    pairs = [
        (first, other)
        for found in lists.values()
        for first, *rest in [list(found.values())]
        for other in rest
    ]
    full = [(one, other) for one, other in pairs if one or other]
    if len(full) >= ENOUGH and all(one == other for one, other in full):
        return Filter(test="ignored")
    rewritten = any(
        row.get(key or "") == twin.get(key or "") and row != twin
        for one, other in full[:_MOST_VALUES]
        for row in one[:_MOST_VALUES]
        for twin in other[:_MOST_VALUES]
        if key
    )
    values = [value for value, _ in argument.uses]
    picks = names_an_id(argument.name) or any(
        is_id(v, argument.name) or (isinstance(v, str) and point(v)) for v in values
    )
    off: list[Any] = [True] if argument.is_flag and argument.words & _INCLUDING else []
    off += sorted({value for value in values if isinstance(value, str) and folded(value) in _WILDCARDS})
    return Filter(test="context" if rewritten or picks else "hidden", all=off)
