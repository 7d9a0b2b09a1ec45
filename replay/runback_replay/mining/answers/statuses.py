"""Which status a reply was about, and the words, in any language, in which agents tell each one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from runback_proxy import jsontext
from runback_proxy.traffic import Action
from runback_replay.basics.values import Place, is_shallow, leaves
from runback_replay.grading.shown import Cell, cells_of
from runback_replay.grading.told import Wording
from runback_replay.grading.words import fold, stem, stems, words_in
from runback_replay.specs.answers import Fact

_MOST_STATUSES, _MOST_WORDS = 12, 16
# With fewer replies than this, a vocabulary cannot be tested on them.
_ENOUGH = 8
# A status with fewer replies than this weighs less, since they may agree by chance.
_FEW = 3
# The share of a word's uses that must be with one status, and of right replies that may seem to tell another.
_EXCLUSIVE, _MISTAKEN = 0.95, 0.02
# How much better than by chance the words must tell statuses apart. Often no reply tells one at all.
_SKILL = 0.3
_LEAST_USES = (13, 8, 5, 3, 2, 1)


# Words by the status that they tell.
Vocabulary: TypeAlias = dict[str, list[str]]


class Example(NamedTuple):
    """A reply to a question. `words` are the agent's own, by stem, and `asked` has the customer's stems."""

    status: Cell
    language: str
    words: dict[str, str]
    asked: set[str]


def is_status(cell: Cell) -> bool:
    plain = cell.text.replace("_", "").replace(" ", "")
    return bool(cell.tool) and "stat" in fold(cell.key) and plain.isalpha() and len(cell.text.split()) <= 3


def status_meant(look_up: Action, said: Wording, asked: Wording) -> Cell | None:
    """The status of the one record in a result that the conversation was about."""
    shown = list(filter(is_status, cells_of(look_up)))
    shown = [cell for cell in shown if said.tells(cell.text)] or shown
    value = jsontext.parse_or_text(look_up.result.content) if look_up.result and len(shown) > 1 else None
    statuses: dict[Place, Cell] = {}
    fit: Counter[Place] = Counter()
    for place, leaf in leaves(value) if isinstance(value, dict | list) and is_shallow(value) else ():
        if (cell := Cell(look_up.call.name, str(place[-1]), str(leaf))) in shown:
            statuses[place[:-1]] = cell
        elif isinstance(leaf, str) and leaf.strip():
            fit[place[:-1]] += 3 * (said.tells(leaf) or asked.tells(leaf)) + len(stems(leaf) & asked.stems)
    best = max((fit[record] for record in statuses), default=0)
    meant = {cell for record, cell in statuses.items() if fit[record] == best} or set(shown)
    return meant.pop() if len(meant) == 1 else None


class Statuses:
    def __init__(self) -> None:
        self._values: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._examples: dict[tuple[str, str, str], list[Example]] = defaultdict(list)
        self._learned: dict[tuple[str, str, str], tuple[Vocabulary, Vocabulary]] = {}

    def observe(self, cells: Iterable[Cell]) -> None:
        for cell in filter(is_status, cells):
            if len(values := self._values[cell.tool, cell.key]) <= _MOST_STATUSES:
                values.add(cell.text)

    def add_example(self, example: Example) -> None:
        self._examples[example.status.tool, example.status.key, example.language].append(example)

    def fact(self, cell: Cell, language: str) -> Fact:
        """The status with its words, and as its rivals the field's other statuses with theirs."""
        own = self._values.get((cell.tool, cell.key), set())
        # Another tool's field of that name is the same one if it has the same statuses.
        fields = [
            field
            for field, values in self._values.items()
            if field[1] == cell.key and len(values) <= _MOST_STATUSES
            if values is own or len(values & own) > 1
        ]
        if (name := (cell.tool, cell.key, language)) not in self._learned:
            self._learned[name] = _vocabulary([e for f in fields for e in self._examples[*f, language]])
        likely, words = self._learned[name]
        others = sorted({value for field in fields for value in self._values[field]} - {cell.text})
        rivals = dict.fromkeys([*others, *(word for other in others for word in words.get(other, ()))])
        return Fact(
            any_of=[cell.text],
            words=list(dict.fromkeys([*_parts(cell.text, others), *likely.get(cell.text, ())])),
            rather_than=[rival for rival in rivals if not stems(rival) <= stems(cell.text)],
        )


def _parts(status: str, others: Sequence[str]) -> list[str]:
    """Its own words, by which "waiting for parts" tells `awaiting_parts`, and "canceled" `cancelled`."""
    shared = stems(" ".join(others))
    return [word for word in words_in(status) if len(word) > 3 and stem(word) not in shared]


def _vocabulary(examples: Sequence[Example]) -> tuple[Vocabulary, Vocabulary]:
    """The words that were said in each status's place and hardly ever with another, and the sure ones.

    Only a sure word can fail a trial. A rare one may go with a status by chance, so each reply is read with
    the words of all the others. The limit on rare words is the one that then tells statuses apart best.
    """
    uses: dict[str, Counter[str]] = defaultdict(Counter)
    sizes = Counter(example.status.text for example in examples)
    weights = {status: 1 / max(size, _FEW) / len(sizes) for status, size in sizes.items()}
    instead: set[tuple[str, str]] = set()
    for status, _, words, _ in examples:
        for word in words:
            uses[word][status.text] += 1
        instead.update((word, status.text) for word in words if not stems(status.text) <= words.keys())

    # What any customer says is the topic, whatever the status.
    topic = set().union(*(example.asked for example in examples))
    instead = {pair for pair in instead if pair[0] not in topic}

    def meaning(word: str, counts: Counter[str], least: int) -> str | None:
        status, count = next(iter(counts.most_common(1)), ("", 0))
        return (
            status if count >= max(least, _EXCLUSIVE * counts.total()) and (word, status) in instead else None
        )

    def skill(least: int) -> float:
        """The share read rightly less the share read wrongly, with each status weighing the same."""
        score = mistaken = 0.0
        for status, _, words, _ in examples:
            without_it = Counter([status.text])
            meant = {meaning(word, uses[word] - without_it, least) for word in words} - {None}
            score += ((status.text in meant) - bool(meant - {status.text})) * weights[status.text]
            mistaken += bool(meant) and status.text not in meant and not stems(status.text) <= words.keys()
        return score if mistaken <= _MISTAKEN * len(examples) else 0

    spelling = {stem: word for example in examples for stem, word in example.words.items()}

    def words_used(least: int) -> Vocabulary:
        found: Vocabulary = defaultdict(list)
        for word in sorted(uses, key=lambda word: (-uses[word].total(), word)):
            if (told := meaning(word, uses[word], least)) and len(found[told]) < _MOST_WORDS:
                found[told].append(spelling[word])
        return found

    if len(examples) < _ENOUGH or len(sizes) < 2 or skill(least := max(_LEAST_USES, key=skill)) < _SKILL:
        return words_used(1), {}
    return words_used(least), words_used(least)
