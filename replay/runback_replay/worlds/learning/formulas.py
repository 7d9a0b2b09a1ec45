"""Numbers that are sums, differences and products of other numbers, and values looked up in other results."""

from collections.abc import Iterator, Sequence
from itertools import permutations

from runback_replay.grading.values import is_number
from runback_replay.worlds.learned import expressions
from runback_replay.worlds.learned.expressions import Unknown, arithmetic
from runback_replay.worlds.learning.cases import ENOUGH, MISSING, Case, spread, variety

_MOST_TERMS = 40
_MOST_TRIED = 300


def _terms(case: Case) -> list[tuple[str, float]]:
    terms: dict[str, float] = {}
    for expression, value in case.sources():
        if "[-1]" in expression:
            continue
        if is_number(value):
            terms[expression] = value
        elif isinstance(value, list):
            if value and all(map(is_number, value)):
                terms[f"sum({expression})"] = sum(value)
            elif not value or isinstance(value[0], dict) or expression.count(".") <= 1:
                terms[f"len({expression})"] = len(value)
        elif expression.startswith("args") and isinstance(value, str) and not value.isdigit():
            try:
                terms[f"arithmetic({expression})"] = arithmetic(value)
            except Unknown:
                continue
    return sorted(terms.items(), key=lambda term: "[" in term[0])[:_MOST_TERMS]


def _constant(number: float) -> str:
    return repr(int(round(number)) if abs(number - round(number)) < 1e-9 else round(number, 4))


def _shapes(case: Case) -> Iterator[tuple[int, str]]:
    """Formulas that give this case's value, simplest first, each with how many distinct values it needs."""
    goal, terms = case.value, _terms(case)

    def near(number: float) -> bool:
        return bool(abs(number - goal) < 0.0051)

    for name, a in terms:
        yield from [(2, name)] * near(a) + [(2, f"-{name}")] * near(-a)
    pairs = list(permutations(terms, 2))
    for (left, a), (right, b) in pairs:
        for sign, number in (("-", a - b), ("+", a + b), ("*", a * b)):
            if near(number):
                yield ENOUGH, f"{left} {sign} {right}"
    for name, a in terms:
        yield ENOUGH, f"{name} + {_constant(goal - a)}" if goal >= a else f"{name} - {_constant(a - goal)}"
        if a:
            yield ENOUGH, f"{_constant(goal / a)} * {name}"
    for (left, a), (right, b) in pairs:
        for third, c in terms:
            if a != b and near((a - b) * c):
                yield ENOUGH + 1, f"({left} - {right}) * {third}"
            if b * c and near(a - b * c):
                yield ENOUGH + 1, f"{left} - {right} * {third}"
    for (left, a), (right, b) in pairs:
        if a != b and left.split(".")[-1] == right.split(".")[-1]:
            yield ENOUGH, f"{_constant(goal / (a - b))} * ({left} - {right})"


def formula(cases: Sequence[Case]) -> tuple[str, bool] | None:
    """A formula that gives every case exactly, and whether the cases are varied enough to believe it."""
    # Small numbers fit too many formulas to be a good start.
    first = max(cases, key=lambda case: abs(case.value))
    others, floats = spread(cases, 4), all(isinstance(case.value, float) for case in cases)
    for tried, (needed, shape) in enumerate(_shapes(first)):
        if tried > _MOST_TRIED:
            break
        if not all(
            is_number(found := case.result(shape)) and abs(found - case.value) < 0.0051 for case in others
        ):
            continue
        exact = (
            f"float({shape})"
            if floats and not all(isinstance(c.result(shape), float) for c in cases)
            else shape
        )
        for candidate in (f"round({exact}, 2)", exact) if floats else (exact,):
            if all(case.gives(candidate) for case in cases):
                return candidate, variety(cases) >= needed
    return None


def _lookups(case: Case) -> Iterator[str]:
    for expression, key in case.ids():
        holder = case.scope.names.get(expression.split(".")[0])
        for row in list(case.rows(str(key)))[:10]:
            fields = [name for name, item in row.items() if item == key and name.isidentifier()]
            for field in fields:
                tests = [f"{field}={expression}"]
                further = [
                    f"{name}={expressions.spell(expression.split('.')[0], (name,))}"
                    for name, item in (holder.items() if isinstance(holder, dict) else ())
                    if name not in fields
                    and name.isidentifier()
                    and isinstance(item, str)
                    and row.get(name) == item
                ]
                for wanted in (*([*tests, test] for test in further), tests):
                    inside = case.within(f"find({', '.join(wanted)})", row, 2)
                    yield from (found for found, value in inside if value == case.value and value is not row)


def lookup(cases: Sequence[Case]) -> tuple[str, bool] | None:
    """The lookup that is right most often, and whether it is never wrong where it finds anything."""
    best: tuple[tuple[bool, int], str] | None = None
    candidates = dict.fromkeys(found for case in spread(cases, 6) for found in _lookups(case))
    for candidate in list(candidates)[:30]:
        answered = [case for case in cases if case.result(candidate) is not MISSING]
        right = [case for case in answered if case.gives(candidate)]
        if 3 * len(right) >= len(cases) and 2 * len(right) > len(answered):
            rank = (len(right) == len(answered) and variety(right) >= ENOUGH, len(right))
            best = (rank, candidate) if best is None or rank > best[0] else best
    return (best[1], best[0][0]) if best else None
