"""The template that gives each example's value. What no rule explains in every example is a guess."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from runback_replay.basics.values import TIMESTAMP, is_id, is_number, is_timestamp, words
from runback_replay.mining.tools import formulas
from runback_replay.mining.tools.cases import ENOUGH, MISSING, Case, spread, variety
from runback_replay.worlds.learned import expressions, templates
from runback_replay.worlds.learned.invented import commonest_format
from runback_replay.worlds.learned.templates import NOT_KNOWN, hole, literal

_SLOT = re.compile(
    rf"({TIMESTAMP.pattern.replace('(', '(?:')}|\x00\d+\x00|(?<![\w.])-?\d+\.\d+\b|[\w-]*\d[\w-]*)"
)


def template(cases: Sequence[Case], name: str = "") -> Any:
    copied = _copied(cases, name)
    if copied is not None:
        return copied
    values = [case.value for case in cases]
    if all(isinstance(value, dict) for value in values):
        return _object(cases)
    if all(isinstance(value, list) for value in values):
        return _list(cases, name)
    if variety(cases) == 1 and (len(cases) >= ENOUGH or not _may_vary(values[0], name)):
        return literal(values[0])
    return _given_or_default(cases, name) or _worked_out(cases, name)


def _given_or_default(cases: Sequence[Case], name: str) -> str | None:
    """A field that repeats the optional argument of its name, and has a rule of its own without it."""
    given = [case for case in cases if name in case.scope.names.get("args", {})]
    others = [case for case in cases if name not in case.scope.names.get("args", {})]
    argument = expressions.spell("args", (name,))
    if not (given and others and name.isidentifier() and all(case.gives(argument) for case in given)):
        return None
    made = template(others, name)
    if isinstance(made, str) and (whole := templates.HOLE.fullmatch(made)):
        otherwise = whole[1]
    elif isinstance(made, (dict, list)) or any(templates.holes(made)):
        return None
    else:
        plain = expressions.constant(others[0].value)
        otherwise = plain if len(others) >= ENOUGH else f"guess({plain})"
    return hole(f'{argument} if "{name}" in args else {otherwise}')


def _may_vary(value: Any, name: str) -> bool:
    return (
        is_number(value)
        or is_id(value, name)
        or (isinstance(value, str) and re.search(r"\d", value) is not None)
    )


def _is_named(expression: str, name: str) -> bool:
    tail = words(expression.rsplit(".", 1)[-1])
    return bool(name) and "." in expression and (tail == words(name) or tail == ["new", *words(name)])


def _candidates(cases: Sequence[Case]) -> list[str]:
    found: dict[str, None] = {}
    for case in spread(cases):
        for expression, value in case.sources():
            if value == case.value:
                found[expression] = None
            if isinstance(value, list) and isinstance(case.value, list) and expression.startswith("args"):
                found[f"sorted({expression})"] = None
            elif (
                isinstance(value, str) and isinstance(case.value, str) and value.lower() == case.value.lower()
            ):
                found |= (
                    {}
                    if value == case.value
                    else {f"lower({expression})": None, f"upper({expression})": None}
                )
    return list(found)


def _copied(cases: Sequence[Case], name: str) -> str | None:
    fitting = [found for found in _candidates(cases) if all(case.gives(found) for case in cases)]
    fitting.sort(key=lambda found: ("after" in found, "[" in found, not _is_named(found, name)))
    if not fitting:
        return None
    best, value = fitting[0], cases[0].value
    named = [found for found in fitting if _is_named(found, name)]
    if variety(cases) == 1 and not named and not (value and isinstance(value, (dict, list))):
        # Many things are always 0, null or "USD". One that the agent wrote as text is no coincidence.
        given = [found for found in fitting if found.startswith(("args", "item")) and isinstance(value, str)]
        if not given and not is_id(value, name):
            return None if len(cases) >= ENOUGH or not is_number(value) or not value else guess(best)
        best = (given or fitting)[0]
    best = next((found for found in named if found.startswith(("args", "item"))), best)
    rivals = [found for found in fitting if found != best and "after" not in found]
    if best.startswith(("args", "item")) and (named or not is_number(value)):
        rivals = [found for found in rivals if found == f"sorted({best})"]
    elif named:
        best, rivals = min(named, key=lambda found: "after" not in found), []
    return hole(f"either({', '.join([best, *rivals[:2]])})" if rivals else best)


def guess(expression: str) -> str:
    return hole(f"guess({expression})")


def _object(cases: Sequence[Case]) -> Any:
    counts = Counter(key for case in cases for key in case.value)
    if any(key.startswith("$") for key in counts) or (counts and all(is_id(key) for key in counts)):
        return NOT_KNOWN
    if any(count < len(cases) for count in counts.values()):
        found = formulas.lookup(cases)
        if found:
            return hole(found[0]) if found[1] else guess(found[0])
    usual = [key for key, count in counts.items() if 2 * count >= len(cases)]
    made = {key: template([c.about(c.value[key]) for c in cases if key in c.value], key) for key in usual}
    return made if 2 * len(usual) >= len(counts) else NOT_KNOWN


def _list(cases: Sequence[Case], name: str) -> Any:
    lengths = {len(case.value) for case in cases}
    if lengths == {0}:
        return []
    longest = max(cases, key=lambda case: len(case.value))
    options: list[Any] = []
    for source, value in longest.sources() if "item" not in longest.scope.names else ():
        if not isinstance(value, list) or source.startswith("after") or len(options) >= 4:
            continue
        lists = [case.result(source) for case in cases]
        if all(
            isinstance(found, list) and len(found) == len(c.value)
            for found, c in zip(lists, cases, strict=True)
        ):
            items = [
                case.about(made, item=item, index=index)
                for case, found in zip(cases, lists, strict=True)
                for index, (made, item) in enumerate(zip(case.value, found, strict=True))
            ]
            options.append({"$each": source, "$make": template(items[:300], name)})
    options = [o for o in options if len(lengths) > 1 or "item" in str(list(templates.holes(o["$make"])))]
    if len(lengths) == 1 and max(lengths) <= 8:
        positions = [
            template([c.about(c.value[index]) for c in cases], name) for index in range(max(lengths))
        ]
        options.append(positions)
    return min(options, key=doubts) if options else NOT_KNOWN


def doubts(made: Any) -> int:
    return sum(
        expression == "unknown" or expression.startswith("guess(") for expression in templates.holes(made)
    )


def _worked_out(cases: Sequence[Case], name: str) -> Any:
    values = [case.value for case in cases]
    found = formulas.lookup(cases)
    if all(map(is_number, values)) and variety(cases) > 1 and (computed := formulas.formula(cases)):
        looked_up = found is not None and found[1] and "find(" in computed[0]
        found = computed if found is None or (computed[1] and not looked_up) else found
    if found:
        return hole(found[0]) if found[1] else guess(found[0])
    # Only a world that is being asked to write has the means to make up an id or a time.
    invents = "new_id" in cases[0].scope.names
    mostly_new = invents and 2 * variety(cases) > len(cases) and not any(map(_was_known, cases))
    if invents and all(map(is_timestamp, values)):
        return _completed(cases) or hole(f"now({json.dumps(_time_format(values[0]))})")
    if (
        mostly_new
        and not any("@" in str(value) for value in values)
        and all(is_id(value, name) and (name or len(str(value)) > 3) for value in values)
        and not _is_composed(cases)
    ):
        made = f"new_id({json.dumps(commonest_format(list(map(str, values))))})"
        return hole(made if isinstance(values[0], str) else f"arithmetic({made})")
    if all(isinstance(value, str) for value in values) and (worded := text(cases)) is not None:
        return worded
    return _likeliest(cases)


def _completed(cases: Sequence[Case]) -> str | None:
    """A time that the call gave, and that the backend spells in full, as by adding the seconds."""
    for expression, given in cases[0].sources():
        if expression.startswith("args") and is_timestamp(given) and cases[0].value.startswith(given):
            rest = cases[0].value.removeprefix(given)
            if all(case.value == f"{case.result(expression)}{rest}" for case in cases):
                # What the backend makes of a time that is spelled otherwise was never seen.
                ending = f'{json.dumps(rest)} if len({expression}) == {len(given)} else guess("")'
                return hole(expression) + hole(ending)
    return None


def _was_known(case: Case) -> bool:
    return any(
        value == case.value for expression, value in case.sources() if not expression.startswith("after")
    )


def _is_composed(cases: Sequence[Case]) -> bool:
    """Whether each value is made of another, as `refund-A1` is, or is a number in quotes."""
    return all(
        re.fullmatch(r"-?\d+\.\d+", str(case.value))
        or any(str(key) in str(case.value) for _, key in case.ids() if len(str(key)) > 3)
        for case in cases
    )


def _time_format(time: str) -> str:
    fraction = re.search(r"\.(\d+)", time)
    seconds = ":%S" * (time[16:17] == ":") + (
        "" if not fraction else ".%3f" if len(fraction[1]) == 3 else ".%f"
    )
    zone = re.search(r"(Z|[+-]\d\d:?\d\d)$", time[16:])
    return f"%Y-%m-%d{time[10]}%H:%M{seconds}{zone[1] if zone else ''}"


def _likeliest(cases: Sequence[Case]) -> str:
    options = _candidates(cases)[:20]
    options += [
        json.dumps(case.value) for case in spread(cases, 8) if not isinstance(case.value, (dict, list))
    ]
    best = max(options, key=lambda found: sum(case.gives(found) for case in cases), default=None)
    often = best is not None and len(best) < 500 and 2 * sum(case.gives(best) for case in cases) >= len(cases)
    return guess(best) if best and often else NOT_KNOWN


def text(cases: Sequence[Case]) -> str | None:
    """A sentence with holes in it. Where there are several sentences, the commonest, as a guess."""
    if any("\x00" in case.value or len(case.value) > 2000 for case in cases):
        return None
    inserted = _insertions(cases)
    pieces = []
    for case in cases:
        sentence = case.value
        for index, expression in enumerate(inserted):
            sentence = _whole_word(case.result(expression)).sub(f"\x00{index}\x00", sentence)
        pieces.append(_SLOT.split(sentence))
    skeleton, count = Counter(tuple(parts[::2]) for parts in pieces).most_common(1)[0]
    alike = [
        (case, parts) for case, parts in zip(cases, pieces, strict=True) if tuple(parts[::2]) == skeleton
    ]
    if (
        2 * count < len(cases)
        or (len(skeleton) == 1 and " " not in skeleton[0])
        or (skeleton == ("", "") and not _is_decimal(alike[0][1][1]) and not inserted)
    ):
        return None
    made = literal(skeleton[0])
    for index, fixed in enumerate(skeleton[1:]):
        made += _slot([case.about(parts[2 * index + 1]) for case, parts in alike], inserted) + literal(fixed)
    whole = templates.HOLE.fullmatch(made)
    made = hole(f"str({whole[1]})") if whole and made != NOT_KNOWN else made
    return str(made if count == len(cases) else made + guess('""'))


def _is_decimal(token: str) -> bool:
    return re.fullmatch(r"-?(0|[1-9]\d{0,8})(\.\d+)?", token) is not None


def _whole_word(value: object) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w\x00]){re.escape(str(value))}(?![\w\x00])")


def _insertions(cases: Sequence[Case]) -> list[str]:
    """The texts from the call and its record that are in every sentence, longest first."""
    found: dict[str, str] = {}
    for expression, value in cases[0].sources():
        if (
            not isinstance(value, str)
            or len(value) < 2
            or value not in cases[0].value
            or (_is_decimal(value) and len(value) < 4)
        ):
            continue
        texts = [case.result(expression) for case in cases]
        varies = len(set(map(str, texts))) > 1 or (
            (expression.startswith("args") or is_id(value)) and len(cases) < ENOUGH
        )
        if varies and all(
            t is not MISSING and t and _whole_word(t).search(c.value)
            for t, c in zip(texts, cases, strict=True)
        ):
            found.setdefault(str(texts), expression)
    return sorted(found.values(), key=lambda expression: -len(cases[0].result(expression)))


def _slot(cases: Sequence[Case], inserted: list[str]) -> str:
    tokens = [case.value for case in cases]
    if any("\x00" in token for token in tokens):
        return hole(inserted[int(tokens[0].strip("\x00"))]) if variety(cases) == 1 else NOT_KNOWN
    if not all(map(_is_decimal, tokens)):
        made = template(cases)
        return made if isinstance(made, str) else NOT_KNOWN
    # An id may be digits in quotes.
    quoted = _copied(cases, "")
    if quoted and quoted.startswith("${args."):
        return quoted
    made = template([case.about(json.loads(case.value)) for case in cases])
    whole = templates.HOLE.fullmatch(made) if isinstance(made, str) else None
    if whole is None:
        return str(tokens[0])
    if all(re.search(r"\.\d\d$", token) for token in tokens) and made != NOT_KNOWN:
        return hole(f"money({whole[1]})")
    return str(made)
