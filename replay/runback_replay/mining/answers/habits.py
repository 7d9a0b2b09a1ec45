"""What the traffic shows about single words: which are the agent's manner, and which ask for a change."""

from collections import Counter, defaultdict

from runback_replay.grading.words import key_words, name_stems, stems

# A word is the agent's manner if it is said in this many kinds of conversation, or in this share of all.
_KINDS, _SHARE, _ENOUGH = 4, 0.5, 20


class Habits:
    """Counts of words, which grow with the vocabulary and not with the traffic."""

    def __init__(self) -> None:
        self._conversations = 0
        self._said: dict[str, Counter[str]] = defaultdict(Counter)
        self._named: dict[bool, set[str]] = {True: set(), False: set()}

    def observe(self, said: str, kind: str) -> None:
        self._conversations += 1
        for word in key_words(said):
            self._said[word][kind] += 1

    def observe_tool(self, name: str, *, writes: bool) -> None:
        self._named[writes].update(word for word in name_stems(name) if len(word) > 3)

    def is_habit(self, stem: str) -> bool:
        kinds = self._said.get(stem, Counter())
        is_spread = len(kinds) >= _KINDS and 2 * max(kinds.values()) <= kinds.total()
        return is_spread or (self._conversations >= _ENOUGH and kinds.total() > _SHARE * self._conversations)

    def names_a_change(self, opening: str) -> bool:
        """Whether it has a word that only writes are named with."""
        return not stems(opening).isdisjoint(self._named[True] - self._named[False])
