"""A read that counts, or adds up, the rows that a search would find."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from runback_proxy.jsontext import Json
from runback_replay.basics import paths
from runback_replay.basics.values import Place, is_number, leaves, same
from runback_replay.basics.wording import count
from runback_replay.mining.tools.cases import ENOUGH
from runback_replay.mining.tools.search.calls import Call
from runback_replay.worlds.learned import templates
from runback_replay.worlds.learned.expressions import Scope, spell
from runback_replay.worlds.learned.search.filters import matches, narrows, wanted_by
from runback_replay.worlds.learned.search.pages import Listing
from runback_replay.worlds.learned.search_rules import Search

_MOST_PARTS = 8


def find_count(
    calls: Sequence[Call],
    defaults: Mapping[str, Json],
    searches: Mapping[str, tuple[Search, Sequence[tuple[int, Listing]]]],
) -> Search | None:
    """It is tested in the conversations that also saw a complete list of those rows."""
    usable = [call for call in calls if call.pristine and not call.action.refused]
    given = {name for call in usable for name in call.arguments}
    if not given or any(len(list(leaves(call.value))) > _MOST_PARTS for call in usable):
        return None
    for name, (search, listings) in searches.items():
        if search.rows != "objects" or not given <= search.filters.keys():
            continue
        cases = [(call, scope) for call in usable if (scope := _scope(search, listings, call, defaults))]
        if len(cases) >= ENOUGH and (answer := _answer(search, cases)) is not None:
            evidence = f"equal to what the rows of {name} give, in {count(len(cases), 'call')}"
            return Search(evidence=evidence, of=name, answer=answer)
    return None


def _scope(
    search: Search, listings: Sequence[tuple[int, Listing]], call: Call, defaults: Mapping[str, Json]
) -> Scope | None:
    wanted = wanted_by(search, call.arguments, defaults)
    for conversation, listing in listings:
        if (
            conversation == call.conversation
            and listing.complete
            and narrows(search, wanted, listing.query.wanted)
        ):
            rows = [row for row in listing.head if matches(search, wanted, row)]
            arguments = {**dict.fromkeys(search.filters), **defaults, **call.arguments}
            return Scope({"records": rows, "total": len(rows), "args": arguments})
    return None


def _answer(search: Search, cases: Sequence[tuple[Call, Scope]]) -> Any:
    first = cases[0][0]
    answer: Any = templates.literal(first.value)
    figures = 0
    for place, leaf in leaves(first.value):
        values = [paths.get(call.value, place) for call, _ in cases]
        constant = all(same(leaf, value) for value in values)
        if constant and not is_number(leaf):
            continue
        found = next(_explaining(search, cases, place), None)
        if found is None:
            return None
        figures += not constant and not found.startswith("${args")
        answer = paths.put(answer, place, found)
    return answer if figures else None


def _explaining(search: Search, cases: Sequence[tuple[Call, Scope]], place: Place) -> Iterator[str]:
    echoes = [spell("args", (name,)) for name in search.filters]
    sums = [f"round(sum({spell('records', (name,))}), 2)" for name in search.fields]
    for hole in map(templates.hole, (*echoes, "total", *sums)):
        if all(same(templates.fill(hole, scope), paths.get(call.value, place)) for call, scope in cases):
            yield hole
