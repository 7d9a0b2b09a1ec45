"""What a write does to a record, from examples of the record before and after."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from runback_replay.basics import paths
from runback_replay.basics.values import Place, is_id, same, words
from runback_replay.grading.diff import ABSENT
from runback_replay.mining.tools import synthesis
from runback_replay.mining.tools.cases import ENOUGH, Case
from runback_replay.worlds.learned import expressions, templates
from runback_replay.worlds.learned.templates import NOT_KNOWN, hole


def _changed(before: Any, after: Any, place: Place = ()) -> Iterator[Place]:
    if same(before, after):
        return
    keyed = isinstance(before, dict) and isinstance(after, dict) and not all(map(is_id, before | after))
    if keyed or not place:
        for key in before | after:
            yield from _changed(before.get(key, ABSENT), after.get(key, ABSENT), (*place, key))
    else:
        yield place


def _given(cases: Sequence[Case], root: str) -> Iterator[Place]:
    """Fields that always end up equal to the argument of their name, even if they had that value already."""
    names = {tuple(words(name)): name for name in cases[0].scope.names["args"]}

    def fields(value: Any, place: Place) -> Iterator[Place]:
        for key, item in value.items():
            if isinstance(item, dict) and len(place) < 1:
                yield from fields(item, (*place, key))
            name = names.get(tuple(words(key)))
            if (name and not is_id(item, key)) or (name and place):
                given = [case.scope.names["args"].get(name, ABSENT) for case in cases]
                if all(same(paths.get(c.value, (*place, key)), g) for c, g in zip(cases, given, strict=True)):
                    yield (*place, key)

    return fields(cases[0].value, ()) if root == "record" else iter(())


def learn_effect(cases: Sequence[Case], root: str = "record") -> dict[str, dict[str, Any]]:
    """`sets` and `appends`. Each case has the record before under `root`, and after as its value."""
    places = dict.fromkeys(place for case in cases for place in _changed(case.scope.names[root], case.value))
    places |= dict.fromkeys(_given(cases, root))
    sets, appends, so_far = {}, {}, [case.scope.names[root] for case in cases]
    for place in places:
        if any(place[:length] in places for length in range(len(place))):
            continue
        old = expressions.spell(root, place)
        pairs: list[tuple[Any, Any]] = [
            (paths.get(c.scope.names[root], place, ABSENT), paths.get(c.value, place, ABSENT)) for c in cases
        ]
        name = str(place[-1])
        # A rule may use the fields that were set before it, and no others.
        views = [
            c.about(new, after=seen) if root == "record" else c.about(new)
            for c, (_, new), seen in zip(cases, pairs, so_far, strict=True)
        ]
        made = synthesis.template(views, name)
        if all(_grew(before, after) for before, after in pairs) and not _is_argument(made):
            appends[place] = pairs
            continue
        sets[paths.spell(place)] = (
            _better(made, views, pairs, old, name) if synthesis.doubts(made) or made == [] else made
        )
        so_far = [paths.put(seen, place, new) for seen, (_, new) in zip(so_far, pairs, strict=True)]
    added = {}
    for place, pairs in appends.items():
        views = [
            case.about(
                after[len(before) if isinstance(before, list) else 0 :],
                **({"after": seen} if root == "record" else {}),
            )
            for case, (before, after), seen in zip(cases, pairs, so_far, strict=True)
        ]
        added[paths.spell(place)] = _appended(views, str(place[-1]))
    return {"sets": sets, "appends": added}


def _is_argument(made: Any) -> bool:
    """A list that is replaced by an argument looks appended to while it starts out empty."""
    return isinstance(made, str) and "args." in made and not synthesis.doubts(made)


def _grew(before: Any, after: Any) -> bool:
    start = [] if before in (None, ABSENT) else before
    return isinstance(start, list) and isinstance(after, list) and same(after[: len(start)], start)


def _appended(cases: Sequence[Case], name: str) -> Any:
    some = [case for case in cases if case.value]
    made = synthesis.template(some, name)
    if len(some) == len(cases):
        return made
    if not isinstance(made, list) or len(made) != 1:
        return NOT_KNOWN
    # Most often, nothing is added when an amount comes to nothing.
    for expression in templates.holes(made):
        for test in (f"{expression} > 0", f"{expression} != 0"):
            if all(case.scope.holds(test) is bool(case.value) for case in cases) and len(some) >= ENOUGH:
                rival = f"{expression} != 0"
                unsure = test != rival and all(case.scope.holds(rival) is bool(case.value) for case in cases)
                return {"$if": f"either({test}, {rival})" if unsure else test, "$make": made[0]}
    amounts = [found for found in templates.holes(made) if any(sign in found for sign in (" - ", " * "))]
    return {"$if": f"guess({amounts[0]} != 0)" if amounts else "unknown", "$make": made[0]}


def _better(made: Any, cases: Sequence[Case], pairs: Sequence[tuple[Any, Any]], old: str, name: str) -> Any:
    """A rule that keeps the old value in some cases, or keeps most of a list. Failing that, the old value."""
    for argument in dict.fromkeys(key for case in cases for key in case.scope.names["args"]):
        optional = f'{expressions.spell("args", (argument,))} if "{argument}" in args else {old}'
        if argument.isidentifier() and all(case.gives(optional) for case in cases):
            return hole(optional)
    if all(isinstance(before, list) and isinstance(after, list) for before, after in pairs):
        edited = _edited_list(cases, pairs, old)
        if edited is not None:
            return edited
    if (
        made == NOT_KNOWN
        and all(before != ABSENT for before, _ in pairs)
        and isinstance(pairs[0][0], (dict, list))
    ):
        return synthesis.guess(old)
    return made


def _edited_list(cases: Sequence[Case], pairs: Sequence[tuple[Any, Any]], old: str) -> Any:
    """The items that an argument picks out are removed, or have some fields set."""
    sample = next((item for before, _ in pairs for item in before), None)
    fields = [expressions.spell("item", (key,)) for key in sample] if isinstance(sample, dict) else ["item"]
    for argument, value in cases[0].scope.names["args"].items():
        for field in fields:
            sign = "in" if isinstance(value, list) else "=="
            test = f"{field} {sign} {expressions.spell('args', (argument,))}"
            picks = [
                [c.scope.with_names(item=item).holds(test) for item in old]
                for c, (old, _) in zip(cases, pairs, strict=True)
            ]
            if not all(any(picked) for picked in picks):
                continue
            kept = [
                [item for item, chosen in zip(before, picked, strict=True) if not chosen]
                for (before, _), picked in zip(pairs, picks, strict=True)
            ]
            if all(same(rest, after) for rest, (_, after) in zip(kept, pairs, strict=True)):
                return {"$each": old, "$if": f"not {test}", "$make": hole("item")}
            if isinstance(sample, dict) and (make := _edited_items(cases, pairs, picks, test)) is not None:
                return {"$each": old, "$make": make}
    return None


def _counterparts(case: Case, test: str) -> tuple[str, ...]:
    """Where a second list says what takes the place of each item that the first names."""
    field, sign, olds = test.split(" ", 2)
    lists = [
        expressions.spell("args", (name,))
        for name, value in case.scope.names["args"].items()
        if isinstance(value, list)
    ]
    return tuple(f"counterpart({field}, {olds}, {news})" for news in lists if sign == "in" and news != olds)


def _edited_items(
    cases: Sequence[Case], pairs: Sequence[tuple[Any, Any]], picks: list[list[bool | None]], test: str
) -> dict[str, Any] | None:
    chosen = []
    for case, (before, after), picked in zip(cases, pairs, picks, strict=True):
        if len(before) != len(after):
            return None
        for item, new, is_picked in zip(before, after, picked, strict=True):
            if not isinstance(new, dict) or (not is_picked and not same(item, new)):
                return None
            chosen += (
                [replace(case.about(new, item=item), leads=_counterparts(case, test))] if is_picked else []
            )
    make = {}
    for key in chosen[0].value:
        own = expressions.spell("item", (key,))
        views = [case.about(case.value.get(key)) for case in chosen]
        if all(view.gives(own) for view in views):
            make[key] = hole(own)
            continue
        made = synthesis.template(views, key)
        whole = templates.HOLE.fullmatch(made) if isinstance(made, str) else None
        plain = not isinstance(made, (dict, list)) and not any(templates.holes(made))
        new = (
            whole[1]
            if whole and made != NOT_KNOWN
            else expressions.constant(made)
            if plain
            else f"guess({own})"
        )
        make[key] = hole(f"{new} if {test} else {own}")
    return make
