"""How other successes answered a like question. What nearly all of them said is the answer."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

from runback_replay.grading.shown import Cell
from runback_replay.mining.answers.facts import Found, source_of
from runback_replay.mining.answers.questions import topic_of
from runback_replay.mining.answers.reading import Exchange, Reading
from runback_replay.mining.similar import Requests

_PEERS, _ALIKE = 12, 0.35
# With fewer than this, the recording among them, what they all said may be chance.
_ENOUGH = 3
# More conversations would cost time and memory, and change little.
_MOST_KEPT = 4000


class _Precedent(NamedTuple):
    """`shown` has the tools that were called, and the source of each value in their results.

    `several` has the fields of which more than one value was told.
    """

    shown: frozenset[Hashable]
    told: frozenset[Hashable]
    several: frozenset[Hashable]
    words: frozenset[tuple[str, str]]


@dataclass(frozen=True)
class Peers:
    """The replies to questions like one exchange's, its own among them."""

    _replies: Counter[_Precedent]

    def share_telling(self, fact: Found, tool: str, *, or_its_like: bool = False) -> float | None:
        """Of those who were shown such a fact, or for a worked-out one had used `tool`. None if few were."""
        told = fact.kind if or_its_like else fact.field
        return _share(self._shown(source_of(fact.cell) if fact.cell else tool), lambda p: told in p.told)

    def share_among_its_kind(self, fact: Found, tool: str) -> float | None:
        """Of those who were told a fact of its kind. "When am I paid?" is like "How much am I paid?"."""
        shown, field = self._shown(source_of(fact.cell) if fact.cell else tool), fact.field
        peers = Counter({peer: count for peer, count in shown.items() if fact.kind in peer.told})
        return _share(peers, lambda peer: field in peer.told)

    def tell_several(self, fact: Found) -> bool:
        """Whether the field's other values belong to the answer too. With few peers, they are taken to."""
        peers = self._shown(source_of(fact.cell)) if fact.cell else Counter()
        share = _share(peers, lambda peer: fact.field in peer.several)
        return share is None or share > 0.5

    def shares_saying(self, passage: Cell) -> dict[str, float] | None:
        """For each stem, the share who said it, of those who were shown the passage."""
        peers, said = self._shown(source_of(passage)), Counter[str]()
        for (stem, _), count in _words(peers).items():
            said[stem] += count
        total = peers.total()
        return {stem: count / total for stem, count in said.items()} if total >= _ENOUGH else None

    def words(self) -> dict[str, str]:
        """What more than one of them said, by stem, the commonest first."""
        said = _words(self._replies)
        return dict(sorted((word for word in said if said[word] > 1), key=lambda word: (-said[word], word)))

    def _shown(self, source: Hashable) -> Counter[_Precedent]:
        return Counter({peer: count for peer, count in self._replies.items() if source in peer.shown})


def _share(peers: Counter[_Precedent], test: Callable[[_Precedent], bool]) -> float | None:
    total = peers.total()
    return sum(count for peer, count in peers.items() if test(peer)) / total if total >= _ENOUGH else None


def _words(peers: Counter[_Precedent]) -> Counter[tuple[str, str]]:
    said: Counter[tuple[str, str]] = Counter()
    for peer, count in peers.items():
        said.update(dict.fromkeys(peer.words, count))
    return said


class Precedents:
    def __init__(self) -> None:
        self._questions: Requests[_Precedent] = Requests()
        self._kept = 0

    @property
    def has_room(self) -> bool:
        return self._kept < _MOST_KEPT

    def observe(self, reading: Reading) -> None:
        self._kept += 1
        sources = frozenset(map(source_of, reading.cells))
        for exchange in reading.exchanges:
            facts = {fact.value: fact for fact in reading.leading(exchange)}.values()
            told = frozenset(each for fact in facts for each in (fact.field, fact.kind))
            several = frozenset(field for field, n in Counter(f.field for f in facts).items() if n > 1)
            words = frozenset(reading.new_words(exchange).items())
            self._questions.add(
                topic_of(exchange.asked), _Precedent(sources | {*exchange.looked_up}, told, several, words)
            )

    def peers(self, exchange: Exchange) -> Peers:
        return Peers(self._questions.like(topic_of(exchange.asked), _PEERS, _ALIKE))
