"""Which conversations asked for much the same thing, in traffic where no task is named or comes twice."""

import heapq
import math
import re
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Hashable
from functools import partial
from typing import Generic, TypeVar

from runback_proxy.traffic import Conversation
from runback_replay.worlds.learned.tool_names import plain_words

Label = TypeVar("Label", bound=Hashable)

_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
_VALUE = re.compile(r"(?<![!-~])[!-~]*?[\d@][!-~]*")
_LONGEST = 2000
# A look-up compares at most the newest so many requests for each of so many words, whatever the traffic.
_KEPT, _RAREST = 40, 12


def customer_text(conversation: Conversation) -> str:
    return "\n".join(message.text for message in conversation.messages if message.role == "user")


def word_set(text: str) -> frozenset[str]:
    """Without ids, amounts and addresses. A script that has no spaces gives each two characters."""
    found: set[str] = set()
    for word in plain_words(_VALUE.sub(" ", text[:_LONGEST])):
        found.update((word[i : i + 2] for i in range(len(word))) if _UNSPACED.search(word) else [word])
    return frozenset(map(sys.intern, found))


class Requests(Generic[Label]):
    """Customers' words, each with a label that says how its conversation went."""

    def __init__(self) -> None:
        self._labels: dict[frozenset[str], Counter[Label]] = {}
        self._having: dict[str, deque[frozenset[str]]] = defaultdict(partial(deque, maxlen=_KEPT))
        self._counts: Counter[str] = Counter()

    def add(self, words: frozenset[str], label: Label) -> None:
        if words not in self._labels:
            self._labels[words] = Counter()
            self._counts.update(words)
            for word in words:
                self._having[word].append(words)
        if label in self._labels[words] or len(self._labels[words]) < _KEPT:
            self._labels[words][label] += 1

    def like(self, words: frozenset[str], enough: int, alike: float) -> Counter[Label]:
        """The labels of the nearest requests, until there are `enough`. `alike` is the least cosine."""
        known = sorted(words & self._counts.keys(), key=lambda word: (self._counts[word], word))
        others = dict.fromkeys(other for word in known[:_RAREST] for other in self._having[word])
        size = self._weight(words)
        scored = [(self._weight(words & o) / math.sqrt(size * self._weight(o)), o) for o in others]
        labels: Counter[Label] = Counter()
        for score, other in heapq.nlargest(enough, scored, key=lambda pair: pair[0]):
            if score >= alike and labels.total() < enough:
                labels += self._labels[other]
        return labels

    def _weight(self, words: frozenset[str]) -> float:
        """Rare words count for more. The sum is exact, so the order of a set cannot change it."""
        return math.fsum(math.log(1 + len(self._labels) / (self._counts[word] or 1)) for word in words)
