"""Numbers that are sums, differences and products of other numbers, and values looked up in other results."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import permutations

from runback_replay.basics.values import is_id, is_number
from runback_replay.mining.tools.cases import ENOUGH, Case, spread, variety
from runback_replay.worlds.learned import expressions
from runback_replay.worlds.learned.expressions import Unknown, arithmetic

_MOST_TERMS = 40
_MOST_TRIED = 300
# Near enough to be the same amount, once it is rounded to cents.
_NEAR = 0.0051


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
    terms |= dict(_looked_up_terms(case))
    return sorted(terms.items(), key=lambda term: "[" in term[0])[:_MOST_TERMS]


def _looked_up_terms(case: Case) -> Iterator[tuple[str, float]]:
    """The numbers, such as prices, of the things that the arguments name."""
    for name, given in case.scope.names["args"].items():
        key = given[0] if isinstance(given, list) and given else given
        for row in list(case.rows(str(key)))[:3] if is_id(key, name) else ():
            field = next((field for field, item in row.items() if item == key and field.isidentifier()), None)
            for number in (number for number, item in row.items() if field and is_number(item)):
                term = expressions.spell(f"find({field}={expressions.spell('args', (name,))})", (number,))
                term = f"sum({term})" if isinstance(given, list) else term
                if is_number(value := case.result(term)):
                    yield term, value


def _constant(number: float) -> str:
    return repr(round(number) if abs(number - round(number)) < 1e-9 else round(number, 4))


def _shapes(case: Case) -> Iterator[tuple[int, str]]:
    """Formulas that give this case's value, simplest first, each with how many distinct values it needs."""
    goal, terms = case.value, _terms(case)
    pairs = list(permutations(terms, 2))

    def fitting(needed: int, options: Iterable[tuple[float, str]]) -> Iterator[tuple[int, str]]:
        return ((needed, shape) for number, shape in options if abs(number - goal) < _NEAR)

    for name, a in terms:
        yield from fitting(2, [(a, name), (-a, f"-{name}")])
    for (x, a), (y, b) in pairs:
        yield from fitting(ENOUGH, [(a - b, f"{x} - {y}"), (a + b, f"{x} + {y}"), (a * b, f"{x} * {y}")])
    yield from fitting(ENOUGH, ((a - b, f"abs({x} - {y})") for (x, a), (y, b) in pairs if a > b))
    for name, a in terms:
        yield ENOUGH, f"{name} + {_constant(goal - a)}" if goal >= a else f"{name} - {_constant(a - goal)}"
        yield from [(ENOUGH, f"{_constant(goal / a)} * {name}")] if a else ()
    for (x, a), (y, b) in pairs:
        for z, c in terms:
            if a != b and abs((a - b) * c - goal) < _NEAR:
                yield ENOUGH + 1, f"({x} - {y}) * {z}"
            if b * c and abs(abs(a - goal) - b * c) < _NEAR:
                yield ENOUGH + 1, f"{x} {'-' if a > goal else '+'} {y} * {z}"
    for (x, a), (y, b) in pairs:
        if a != b and x.split(".")[-1] == y.split(".")[-1]:
            yield ENOUGH, f"{_constant(goal / (a - b))} * ({x} - {y})"


def formula(cases: Sequence[Case]) -> tuple[str, bool] | None:
    """A formula that gives every case exactly, and whether the cases are varied enough to believe it."""
    # Small numbers fit too many formulas to be a good start.
    first = max(cases, key=lambda case: abs(case.value))
    others, floats = spread(cases, 4), all(isinstance(case.value, float) for case in cases)
    for tried, (needed, shape) in enumerate(_shapes(first)):
        if tried > _MOST_TRIED:
            break
        if not all(
            is_number(found := case.result(shape)) and abs(found - case.value) < _NEAR for case in others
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

    def rank(candidate: str, among: Sequence[Case]) -> tuple[bool, bool, int]:
        answered = [case for case in among if case.finds(candidate)]
        right = [case for case in answered if case.gives(candidate)]
        if 3 * len(right) < len(among) or 2 * len(right) <= len(answered):
            return False, False, 0
        # A price or a count may hang on more than the id, such as on the day, even if no example shows it.
        careful = is_number(among[0].value) and candidate.count("=") > 1
        return len(right) == len(answered) and variety(right) >= ENOUGH, careful, len(right)

    candidates = list(dict.fromkeys(found for case in spread(cases, 6) for found in _lookups(case)))[:30]
    few = cases[:: 1 + len(cases) // 30]
    ranks = {
        found: rank(found, cases)
        for found in sorted(candidates, key=lambda c: rank(c, few), reverse=True)[:3]
    }
    best = max(ranks, key=lambda found: ranks[found], default=None)
    return (best, ranks[best][0]) if best and ranks[best][2] else None
