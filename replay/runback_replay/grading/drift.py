"""A scenario's answers where the data is not the recording's: on a test backend, or on another day."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from runback_proxy import jsontext
from runback_proxy.jsontext import Json, JsonObject
from runback_proxy.messages import Message
from runback_proxy.traffic import pair_actions
from runback_replay.basics import paths
from runback_replay.basics.values import is_number, is_shallow, leaves, rough_key, same
from runback_replay.basics.verdict import Kind
from runback_replay.grading.figures import figures_in
from runback_replay.grading.told import Scalar, Wording
from runback_replay.specs.answers import Fact
from runback_replay.specs.expectation import Expectation


@dataclass(frozen=True, slots=True)
class Repeated:
    """A recorded call, with the result that it got `then` and the one that it gets `now`."""

    tool: str
    arguments: JsonObject
    then: str
    now: str


def as_shown(
    calls: Sequence[Repeated], messages: Sequence[Message], kind: Callable[[str], Kind]
) -> list[Repeated]:
    """With the results in `messages`, for the calls that both agents made before they changed anything."""
    early = takewhile(lambda action: kind(action.call.name) != "write", pair_actions(messages))
    theirs: dict[tuple[str, Hashable], list[tuple[Json, str]]] = defaultdict(list)
    for tool, given, text in ((a.call.name, a.call.parsed(), a.result.content) for a in early if a.result):
        theirs[tool, rough_key(given) if is_shallow(given) else None].append((given, text))

    def shown(call: Repeated) -> Repeated:
        alike = theirs[call.tool, rough_key(call.arguments)]
        results = [text for given, text in alike if same(given, call.arguments)]
        return replace(call, now=call.then if call.then in results else results[-1]) if results else call

    first = list(takewhile(lambda call: kind(call.tool) != "write", calls))
    return [*map(shown, first), *calls[len(first) :]]


class Drift:
    """How the results of a recording's look-ups have changed."""

    def __init__(self, calls: Sequence[Repeated], kind: Callable[[str], Kind]) -> None:
        changed = [call for call in calls if call.then != call.now and kind(call.tool) != "write"]
        self._twins = [twin for call in changed for twin in _twins(call)]
        self._then, self._now = (
            Wording("\n".join(texts) if changed else "")
            for texts in ([call.then for call in calls], [call.now for call in calls])
        )
        self._has_other_numbers = any(_numbers(call.then) != _numbers(call.now) for call in changed)

    def followed(self, expect: Expectation) -> Expectation:
        """With each fact as it now stands in the same place of the same result."""
        if not self._twins:
            return expect
        answers = [a.model_copy(update={"tell": list(map(self._fact, a.tell))}) for a in expect.answers]
        return expect.model_copy(
            update={"answers": answers, "if_told": list(map(self._fact, expect.if_told))}
        )

    def is_lost(self, fact: Fact) -> bool:
        """Whether nothing says what the fact is now: its result has another shape, or it was worked out."""
        if fact.stance in ("yes", "no"):
            return bool(self._now.text)
        if any(self._now.shows(value) for value in fact.any_of):
            return False
        if any(self._then.shows(value) for value in fact.any_of):
            return True
        if fact.words:
            return len(self._now.words(fact.words)) < min(fact.at_least, len(self._then.words(fact.words)))
        return self._has_other_numbers and any(map(is_number, fact.any_of))

    def _fact(self, fact: Fact) -> Fact:
        values = list(dict.fromkeys(new for value in fact.any_of for new in self._successors(value)))
        # The words for a status, and its rivals, were those of the recorded one.
        return fact if values == fact.any_of else Fact(any_of=values)

    def _successors(self, value: Scalar) -> list[Scalar]:
        found = [new for old, new in self._twins if same(old, value)]
        return [*found, value] if not found or self._now.shows(value) else found


def _numbers(text: str) -> list[str]:
    return sorted(str(figure.value()) for figure in figures_in(text) if figure.kind == "number")


def _twins(call: Repeated) -> Iterator[tuple[Scalar, Scalar]]:
    """Each value that differs, in every form in which mining may have written it."""
    then, now = map(jsontext.parse_or_text, (call.then, call.now))
    for place, old in leaves(then) if is_shallow(then) else ():
        new = paths.get(now, place)
        if same(old, new) or not isinstance(old, str | int | float) or not isinstance(new, str | int | float):
            continue
        before, after = figures_in(str(old)), figures_in(str(new))
        if [figure.kind for figure in before] == [figure.kind for figure in after]:
            for was, is_now in ((a.value(), b.value()) for a, b in zip(before, after, strict=True)):
                yield was, is_now
                if isinstance(was, int) and isinstance(is_now, int):
                    yield was / 100, is_now / 100
        if place and isinstance(old, str) and str(new).strip():
            yield old, new
