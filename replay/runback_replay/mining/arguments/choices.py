"""Labels that are the agent's own choice, such as a ticket's tags: successes differ, and nothing tells why.

A label that paraphrases the request, or follows from a result, goes with some of the customer's words or
some value in the results. So a label is free only if enough successes show no such link.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

from runback_proxy.jsontext import Json
from runback_replay.basics.values import is_id, is_number, names_an_id, words
from runback_replay.grading.arguments import is_blank
from runback_replay.mining.arguments.sources import SourcedWrite
from runback_replay.mining.similar import word_set

_FEWEST = 30
_MOST = 200
_MOST_LABELS = 12
# Successes that are labelled wrongly, or slips that did no harm, are rarer than this.
_RAREST = 0.15
_CHANCE = 0.05
_OMITTED = ""


@dataclass(frozen=True, slots=True)
class _Case:
    """One call's labels and circumstances. `ordered` has the numbers and dates, which a rule may bound."""

    labels: frozenset[str]
    said: frozenset[str]
    shown: frozenset[str]
    ordered: dict[str, float]


def _labels(write: SourcedWrite, name: str) -> frozenset[str] | None:
    """None for an argument that is no label."""
    value = write.action.arguments.get(name)
    if is_blank(value) or value == write.tool.defaults.get(name):
        return frozenset([_OMITTED])
    items = value if isinstance(value, list) else [value]
    plain = all(isinstance(i, str) and len(i) <= 40 and not any(map(str.isdigit, i)) for i in items)
    is_label = plain and not names_an_id(name) and not any(map(is_id, items))
    return frozenset(map(str, items)) if is_label else None


def _is_governed(write: SourcedWrite, name: str, labels: frozenset[str]) -> bool:
    """Whether the conversation supplies the label, or the customer or the prompt speaks of the argument."""
    spoken = any(texts.has_words(" ".join(words(name))) for texts in (write.said, write.prompt))
    return spoken or any(write.was_supplied(label) for label in labels if label)


def _case(write: SourcedWrite, name: str, labels: frozenset[str]) -> _Case:
    values = [*write.shown[:500], *((f"args.{k}", v) for k, v in write.action.arguments.items() if k != name)]
    ordered = {}
    for field, value in values:
        if is_number(value):
            ordered[field] = float(value)
        elif (
            isinstance(value, str) and value[4:5] == "-" and (day := value[:10].replace("-", "")).isdecimal()
        ):
            ordered[field] = float(day)
    shown = {f"{field}={value}" for field, value in values if len(str(value)) <= 40}
    return _Case(labels, word_set(write.said.text), frozenset(shown), ordered)


def _tail(total: int, labelled: int, marked: int, both: int) -> float:
    """The chance that this many of the marked cases, or more, have the label if the two are unrelated."""
    ways = sum(
        math.comb(labelled, k) * math.comb(total - labelled, marked - k) for k in range(both, marked + 1)
    )
    return ways / math.comb(total, marked)


class _Evidence:
    """The successes in which nothing that was said or shown supplied one argument."""

    def __init__(self) -> None:
        self.cases: list[_Case] = []
        self.governed = 0
        self.is_label = True

    @cached_property
    def _counts(self) -> Counter[str]:
        return Counter(label for case in self.cases for label in case.labels)

    @cached_property
    def _marked(self) -> dict[str, list[_Case]]:
        """The cases that have each circumstance, where they are enough to show anything."""
        found: dict[str, list[_Case]] = defaultdict(list)
        for case in self.cases:
            for mark in case.said | case.shown:
                found[mark].append(case)
        for field in {field for case in self.cases for field in case.ordered}:
            ranked = sorted((c for c in self.cases if field in c.ordered), key=lambda c: c.ordered[field])
            for cut in (len(ranked) * quarter // 4 for quarter in (1, 2, 3)):
                found[f"{field} below {cut}"], found[f"{field} from {cut}"] = ranked[:cut], ranked[cut:]
        return {mark: cases for mark, cases in found.items() if 4 <= len(cases) < len(self.cases)}

    def _chance(self, cases: Sequence[_Case], label: str) -> float:
        return _tail(len(self.cases), self._counts[label], len(cases), sum(label in c.labels for c in cases))

    @cached_property
    def choices(self) -> list[str]:
        """Empty unless the labels vary, and vary with nothing else."""
        total = len(self.cases)
        if not self.is_label or total < _FEWEST or self.governed > total or len(self._counts) > _MOST_LABELS:
            return []
        if max(Counter(case.labels for case in self.cases).values()) > (1 - _RAREST) * total:
            return []
        tests = len({tuple(map(id, cases)) for cases in self._marked.values()}) * len(self._counts)
        linked = any(
            self._chance(cases, label) * tests < _CHANCE
            for cases in self._marked.values()
            for label in self._counts
        )
        if linked or self._follows_the_request():
            return []
        return sorted(label for label, count in self._counts.items() if count >= max(3, 0.05 * total))

    def _follows_the_request(self) -> bool:
        """Whether like requests got like labels, as when many words, each of them rare, mean one thing."""
        total = len(self.cases)
        rarity = {w: math.log(total / n) for w, n in Counter(w for c in self.cases for w in c.said).items()}

        def nearest(index: int) -> _Case:
            others = [*self.cases[index + 1 :], *self.cases[:index]]
            return max(others, key=lambda c: sum(rarity[word] for word in c.said & self.cases[index].said))

        agreed = sum(case.labels == nearest(index).labels for index, case in enumerate(self.cases))
        chance = sum((n / total) ** 2 for n in Counter(case.labels for case in self.cases).values())
        return agreed > NormalDist(total * chance, math.sqrt(total * chance * (1 - chance))).inv_cdf(0.975)

    def is_explained(self, case: _Case) -> bool:
        """Whether all the customers who used one of this one's words, such as "urgent", got its label."""
        return any(
            all(label in other.labels for other in cases) and self._chance(cases, label) < _CHANCE / 5
            for word in case.said
            if (cases := self._marked.get(word))
            for label in case.labels
        )


class Choices:
    """For each tool's arguments, the labels among which the agent is free to choose."""

    def __init__(self) -> None:
        self._evidence: dict[tuple[str, str], _Evidence] = defaultdict(_Evidence)

    @staticmethod
    def _names(write: SourcedWrite) -> list[str]:
        return [name for name in write.schemas or write.action.arguments if name not in write.tool.free_text]

    def observe(self, write: SourcedWrite) -> None:
        """The write must be from a success."""
        for name in self._names(write):
            evidence = self._evidence[write.action.tool, name]
            if not evidence.is_label or len(evidence.cases) >= _MOST:
                continue
            if (labels := _labels(write, name)) is None:
                evidence.is_label = False
            elif _is_governed(write, name, labels):
                evidence.governed += 1
            else:
                evidence.cases.append(_case(write, name, labels))

    def of(self, write: SourcedWrite) -> Iterator[tuple[str, list[Json], int]]:
        """Each free label, with its choices and how many successes show that."""
        for name in self._names(write):
            evidence, labels = self._evidence[write.action.tool, name], _labels(write, name)
            if not evidence.choices or labels is None or _is_governed(write, name, labels):
                continue
            if not evidence.is_explained(_case(write, name, labels)):
                choices: list[Json] = [label or None for label in sorted({*evidence.choices, *labels})]
                default = write.tool.defaults.get(name)
                also = [default] if None in choices and not is_blank(default) else []
                yield name, [*choices, *also], len(evidence.cases)
