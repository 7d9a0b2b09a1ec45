"""An example to find a rule from, and the expressions that could explain it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from runback_replay.basics.values import is_id
from runback_replay.worlds.learned import expressions
from runback_replay.worlds.learned.expressions import Lookup, Scope, Unknown
from runback_replay.worlds.learned.memory import Rows

# A rule with fewer examples than this, each about another record, may be a coincidence.
ENOUGH = 3
_ROOTS = ("item", "args", "record", "other", "key", "after", "records")
MISSING = object()


@dataclass(frozen=True, slots=True)
class Case:
    """One example to find a rule from.

    `value` is what the rule has to give in `scope`. `rows` is what the conversation's reads had.
    """

    scope: Scope
    value: Any
    rows: Rows
    # Further expressions that give an id.
    leads: tuple[str, ...] = ()

    def about(self, value: Any, **names: Any) -> "Case":
        return replace(self, value=value, scope=self.scope.with_names(**names) if names else self.scope)

    def result(self, expression: str) -> Any:
        """The expression's value, if it is certain."""
        scope = Scope(self.scope.names)
        try:
            value = scope.value(expression)
        except Unknown:
            return MISSING
        return MISSING if scope.doubted else value

    def finds(self, expression: str) -> bool:
        """Whether the expression has a value at all, if only a guess."""
        try:
            Scope(self.scope.names).value(expression)
        except Unknown:
            return False
        return True

    def gives(self, expression: str) -> bool:
        found = self.result(expression)
        return found == self.value and isinstance(found, bool) == isinstance(self.value, bool)

    def roots(self) -> Iterator[tuple[str, Any]]:
        """The names in scope, then the records that their ids lead to."""
        names = self.scope.names
        yield from ((name, names[name]) for name in _ROOTS if name in names)
        for expression, key in self.ids():
            for name, collection in names.items():
                if isinstance(collection, Lookup):
                    try:
                        record = collection.get(key)
                    except Unknown:
                        continue
                    if record != names.get("record") and not expression.startswith("after"):
                        yield f"{name}[{expression}]", record

    def ids(self) -> Iterator[tuple[str, Any]]:
        yield from ((lead, self.result(lead)) for lead in self.leads)
        for root in ("item", "args", "record"):
            value = self.scope.names.get(root)
            if is_id(value):
                yield root, value
            for name, item in value.items() if isinstance(value, dict) else ():
                if is_id(item, name):
                    yield expressions.spell(root, (name,)), item

    def sources(self) -> Iterator[tuple[str, Any]]:
        """Everything that a value could have been copied from."""
        yield from ((lead, self.result(lead)) for lead in self.leads)
        for expression, value in self.roots():
            yield from self.within(expression, value)

    def within(self, expression: str, value: Any, depth: int = 3) -> Iterator[tuple[str, Any]]:
        yield expression, value
        if isinstance(value, dict) and depth:
            given = self.scope.names.get("args", {})
            chosen = {item: name for name, item in given.items() if isinstance(item, str)}
            for key, item in value.items():
                if key in chosen and expression != "args":
                    yield from self.within(
                        f"{expression}[{expressions.spell('args', (chosen[key],))}]", item, depth - 1
                    )
                if not is_id(key) or (key.isidentifier() and sum(map(str.isdigit, key)) < 3):
                    yield from self.within(expressions.spell(expression, (key,)), item, depth - 1)
        elif isinstance(value, list) and value and depth:
            yield from self.within(f"{expression}[0]", value[0], depth - 1)
            yield from self.within(f"{expression}[-1]", value[-1], depth - 1)
            for key in value[0] if all(isinstance(item, dict) for item in value) else ():
                if all(key in item for item in value):
                    yield expressions.spell(expression, (key,)), [item[key] for item in value]


def variety(cases: Sequence[Case]) -> int:
    return len({repr(case.value) for case in cases})


def spread(cases: Sequence[Case], most: int = 3) -> list[Case]:
    """A few cases with different values, to draw candidates from."""
    return list({repr(case.value): case for case in cases}.values())[:most]
