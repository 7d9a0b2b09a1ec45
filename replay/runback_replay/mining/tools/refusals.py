"""When a tool refuses, and in which words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from runback_replay.basics.values import is_id, is_number, leaves, words
from runback_replay.mining.tools import synthesis
from runback_replay.mining.tools.cases import ENOUGH, MISSING, Case
from runback_replay.mining.tools.examples import wording
from runback_replay.worlds.learned import expressions, results, templates
from runback_replay.worlds.learned.expressions import constant
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.rules import RefusalRule, ToolRules

_EMPTY_WORDS = frozenset(
    ["args", "record", "id", "ids", "in", "not", "len", "error", "the", "to", "be", "is"]
)
_MOST_STATES = 8
_LEAD = re.compile(r"\[?(error|failed|sorry)[]:,!] ?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Condition:
    """Something that was so whenever the tool accepted. `broken` is its opposite.

    `status` is the field, when it is one that writes move from one state to the next. `pairs` marks two
    lists of ids that go together, and `assumed` a reference that a backend would be likely to check.
    """

    holds: str
    broken: str
    status: str | None = None
    assumed: bool = False
    pairs: bool = False


def _candidates(case: Case, accepted: Sequence[Case], statuses: Sequence[str]) -> Iterator[Condition]:
    arguments, record = case.scope.names["args"], case.scope.names.get("record", {})
    for name in dict.fromkeys((*statuses, *record)):
        field = expressions.spell("record", (name,))
        seen = {
            constant(found)
            for each in accepted
            if (found := each.result(field)) is not MISSING and not isinstance(found, (dict, list))
        }
        if name in statuses and not seen:
            yield Condition(f"{constant(name)} not in record", f"{constant(name)} in record", name)
        elif is_number(record.get(name)):
            if numbers := [number for each in accepted if is_number(number := each.result(field))]:
                yield Condition(f"{field} >= {min(numbers)}", f"{field} < {min(numbers)}")
                yield Condition(f"{field} <= {max(numbers)}", f"{field} > {max(numbers)}")
        elif 0 < len(seen) <= _MOST_STATES and not is_id(record.get(name)):
            listed = f"[{', '.join(sorted(seen))}]"
            yield Condition(
                f"{field} in {listed}", f"{field} not in {listed}", name if name in statuses else None
            )
    given = [(expressions.spell("args", (name,)), name, value) for name, value in arguments.items()]
    for (left, _, a), (right, _, b) in combinations(given, 2):
        if isinstance(a, list) and isinstance(b, list):
            varied = len({each.result(f"len({left})") for each in accepted}) > 1
            pairs = varied and all(is_id(item, "id") for item in (*a, *b))
            yield Condition(f"len({left}) == len({right})", f"len({left}) != len({right})", pairs=pairs)
        if type(a) is type(b):
            yield Condition(f"{left} != {right}", f"{left} == {right}")
    sources = [source for source in case.sources() if not source[0].startswith(("args", "after"))]
    for source, value in sources:
        # What kind of thing an argument names, as in `user.payment_methods[args.payment_id].source`.
        if "[args." in source and isinstance(value, str) and not is_id(value):
            kinds = sorted(
                {constant(found) for each in accepted if (found := each.result(source)) is not MISSING}
            )
            if len(kinds) <= min(_MOST_STATES, len(accepted) // ENOUGH):
                yield Condition(f"{source} in [{', '.join(kinds)}]", f"{source} not in [{', '.join(kinds)}]")
    for argument, name, value in given:
        yield from _relations(argument, name, value, sources)


def _relations(argument: str, name: str, value: Any, sources: list[tuple[str, Any]]) -> Iterator[Condition]:
    ids = all(is_id(item, name) for item in (value if isinstance(value, list) else [value]))
    for source, other in sources:
        if (argument in source and source.endswith("]")) or "[-1]" in source:
            continue
        if is_number(value) and is_number(other) and not ids:
            yield Condition(f"{argument} <= {source}", f"{argument} > {source}")
        elif isinstance(other, bool) and argument in source:
            yield Condition(f"{source} == {constant(other)}", f"{source} != {constant(other)}")
        elif ids and isinstance(other, (dict, list)) and (isinstance(other, list) or all(map(is_id, other))):
            yield Condition(f"{argument} in {source}", f"{argument} not in {source}", assumed=True)
            yield Condition(f"{argument} not in {source}", f"{argument} in {source}")
        elif isinstance(value, str) and isinstance(other, str):
            yield Condition(
                f"{argument} == {source}", f"{argument} != {source}", assumed=ids and argument not in source
            )
            yield Condition(f"{argument} != {source}", f"{argument} == {source}")


def conditions(accepted: Sequence[Case], statuses: Sequence[str]) -> list[Condition]:
    """What held in every accepted call where it could be told, which must be most of them."""
    informed = sorted(accepted[:40], key=lambda case: -sum(1 for _ in case.roots()))[:2]
    found = dict.fromkeys(each for case in informed for each in _candidates(case, accepted, statuses))
    kept = []
    for condition in found:
        told = 0
        for case in accepted:
            verdict = case.scope.holds(condition.holds)
            if verdict is False:
                break
            told += bool(verdict)
        else:
            kept += [condition] if 3 * told >= len(accepted) else []
    return kept


def grouped(refused: Sequence[tuple[Recorded, Case]]) -> list[list[Case]]:
    """The refusals by what they say. A word that only repeats the record's status does not set them apart."""
    groups: dict[str, list[Case]] = defaultdict(list)
    for action, case in refused:
        text = wording(action)
        for _, value in leaves(case.scope.names.get("record", {})):
            text = text.replace(f" {value}", " 0") if isinstance(value, str) and len(value) > 3 else text
        groups[text].append(case.about(action.value))
    return list(groups.values())


def says(cases: Sequence[Case], accepted: Sequence[Case]) -> Any:
    made = synthesis.template(cases)
    # The template is also how a refusal is recognised, so it has to keep its words.
    loose = any(results.fits(made, value) for value in ("", *(case.value for case in accepted)))
    return templates.literal(cases[0].value) if loose else made


def _stems(text: str) -> set[str]:
    return {word[:5] for word in words(text) if word not in _EMPTY_WORDS and len(word) > 2}


def explain(cases: Sequence[Case], known: Sequence[Condition], accepted: Sequence[Case]) -> list[RefusalRule]:
    """The rules for refusals that say the same thing. A condition that merely fits a few is no reason."""
    said, message = says(cases, accepted), _stems(str(cases[0].value))
    ranked = []
    for condition in known:
        verdicts = [case.scope.holds(condition.broken) for case in cases]
        if False in verdicts or True not in verdicts:
            continue
        named = len(
            message
            & _stems(
                condition.holds.split("]", 1)[-1] if "[" in condition.holds.split()[0] else condition.holds
            )
        )
        if " in [" in condition.holds:
            named += len(message & _stems(str(cases[0].result(condition.holds.split(" in [")[0]))))
        counts = condition.holds.startswith("len(") and not message.isdisjoint(
            ["numbe", "match", "lengt", "count"]
        )
        same_twice = " != " in condition.holds and not message.isdisjoint(["diffe", "same", "alrea"])
        many = verdicts.count(True) >= 5 and len(accepted) >= 10
        if named or counts or same_twice or many or condition.status:
            fit = (
                condition.status is not None and named > 0,
                counts or same_twice,
                condition.status is not None,
                named,
            )
            ranked.append((fit, -len(condition.holds), condition, verdicts.count(True)))
    if not ranked:
        return [RefusalRule(says=said)]
    fit, _, best, count = max(ranked, key=lambda rank: rank[:2])
    if best.status and " in [" in best.holds:
        field = expressions.spell("record", (best.status,))
        seen = sorted({constant(found) for case in cases if (found := case.result(field)) is not MISSING})
        # Of a status that was neither accepted nor refused, nothing is known.
        return [
            RefusalRule(when=f"{field} in [{', '.join(seen)}]", says=said, guess=not (fit[0] or count >= 2)),
            RefusalRule(when=best.broken, says=said, guess=True),
        ]
    rivals = sum(rank[0] == fit for rank in ranked) > 1
    return [RefusalRule(when=best.broken, says=said, guess=rivals or count < 2 or len(accepted) < ENOUGH)]


def says_missing(cases: Sequence[Case], tool: ToolRules) -> bool:
    """Whether refusals are about a key that nothing was ever read under, and say as much."""
    if not all("key" in case.scope.names and "record" not in case.scope.names for case in cases):
        return False
    text = str(cases[0].value).lower().replace("_", " ")
    subjects = (str(cases[0].scope.names["key"]).lower(), (tool.collection or "")[:-1].replace("_", " "))
    # A write may be missing something else, such as a payment method.
    about_it = tool.kind == "read" or any(subject in text for subject in subjects)
    return about_it and results.ABSENCE.search(text) is not None


def error_template(refused: Sequence[Recorded]) -> Any:
    """How this backend words an error, with `${message}` for what it is about."""
    found = []
    for action in refused:
        value = action.value
        texts = [(place, leaf) for place, leaf in leaves(value) if isinstance(leaf, str)]
        if texts:
            place, message = max(texts, key=lambda text: (" " in text[1], len(text[1])))
            lead = _LEAD.match(message)
            prefix = lead[0] if lead else "Error: " if isinstance(value, str) else ""
            found.append(_outline(value, place, prefix + templates.hole("message")))
    counts = Counter(map(repr, found))
    return max(found, key=lambda made: counts[repr(made)], default=None)


def _outline(value: Any, place: tuple[str | int, ...], message: str) -> Any:
    """The error with its message replaced, and without the codes and details of this one case."""
    if not place:
        return message
    if isinstance(value, list):
        return [_outline(value[int(place[0])], place[1:], message)]
    plain = {
        key: "error" if isinstance(item, str) else item
        for key, item in value.items()
        if isinstance(item, (str, bool)) and not key.startswith("$")
    }
    return plain | {place[0]: _outline(value[place[0]], place[1:], message)}
