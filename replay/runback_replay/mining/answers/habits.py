"""What the traffic shows about single words: which are the agent's manner, and which ask for a change."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from runback_replay.grading.words import key_words, name_stems, stems
from runback_replay.mining.answers.questions import topic_of

# A word is the agent's manner if it is said in this many kinds of conversation, or in this share of all.
_KINDS, _SHARE, _ENOUGH = 4, 0.5, 20


class Habits:
    """Counts of words, which grow with the vocabulary and not with the traffic."""

    def __init__(self) -> None:
        self._conversations = 0
        self._said: dict[str, Counter[str]] = defaultdict(Counter)
        self._named: dict[bool, set[str]] = {True: set(), False: set()}
        self._openings: Counter[bool] = Counter()
        self._opened_with: dict[str, Counter[bool]] = defaultdict(Counter)

    def observe(self, said: str, kind: str) -> None:
        self._conversations += 1
        for word in key_words(said):
            self._said[word][kind] += 1

    def observe_opening(self, opening: str, *, changed: bool) -> None:
        self._openings[changed] += 1
        for word in topic_of(opening):
            self._opened_with[word][changed] += 1

    def observe_tool(self, name: str, *, writes: bool) -> None:
        self._named[writes].update(word for word in name_stems(name) if len(word) > 3)

    def observe_fields(self, names: Iterable[str]) -> None:
        """A field's name is a thing that can be asked about, though a write is named after it."""
        self._named[False].update(word for name in names for word in name_stems(name))

    def is_habit(self, stem: str) -> bool:
        kinds = self._said.get(stem, Counter())
        is_spread = len(kinds) >= _KINDS and 2 * max(kinds.values()) <= kinds.total()
        return is_spread or (self._conversations >= _ENOUGH and kinds.total() > _SHARE * self._conversations)

    def names_a_change(self, opening: str) -> bool:
        """Whether it has a word that only writes are named with."""
        return not stems(opening).isdisjoint(self._named[True] - self._named[False])

    def led_to_changes(self, opening: str) -> bool:
        """Whether the words of an opening that changed nothing mostly did elsewhere, by naive Bayes."""
        changes, others = self._openings[True], self._openings[False] - 1
        if changes < 1 or others < 1:
            return False
        share = changes / (changes + others)
        uses = [self._opened_with[word] for word in topic_of(opening) & self._opened_with.keys()]
        # One more use, which went as all openings do, keeps a rare word from deciding.
        odds = ((went[True] / share + 1) / (max(went[False] - 1, 0) / (1 - share) + 1) for went in uses)
        return any(went[True] > 1 for went in uses) and math.fsum(map(math.log, odds)) > 0
