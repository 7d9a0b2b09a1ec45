"""What came before each write of a conversation. It is read once for all of them, however many there are."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

from runback_replay.grading.dictation import words_in

T = TypeVar("T")
U = TypeVar("U")


class Series(Generic[T]):
    """Messages or actions of one kind, in order. `spell` gives the text of one."""

    def __init__(self, items: Sequence[T], spell: Callable[[T], str]) -> None:
        self.items, self.texts = items, list(map(spell, items))
        self._found: dict[Hashable, tuple[list[Any], list[int]]] = {}

    def found(self, find: Callable[[T], Iterable[U]], count: int) -> tuple[list[U], int]:
        """What `find` yields for the items, and how much of that is from the first `count`."""
        found, ends = self._found.setdefault(find, ([], [0]))
        for item in self.items[len(ends) - 1 : count]:
            found += find(item)
            ends.append(len(found))
        return found, ends[count]

    @cached_property
    def words(self) -> tuple[str, list[int], dict[str, int]]:
        """All the words with spaces around them, where each text ends there, and where each word first is."""
        texts, ends, first = [], [1], dict[str, int]()
        for words in map(words_in, self.texts):
            first |= {word: ends[-1] - 1 for word in words if word not in first}
            texts.append("".join(f"{word} " for word in words))
            ends.append(ends[-1] + len(texts[-1]))
        return " " + "".join(texts), ends, first


class Earlier(Generic[T]):
    """The first `count` of a series."""

    def __init__(self, series: Series[T], count: int) -> None:
        self._series, self._count = series, count

    @property
    def items(self) -> Sequence[T]:
        return self._series.items[: self._count]

    @property
    def text(self) -> str:
        return "\n".join(self._series.texts[: self._count])

    def each(self, find: Callable[[T], Iterable[U]]) -> list[U]:
        """What `find` yields for each item. It is remembered by the function, so pass no lambda."""
        found, end = self._series.found(find, self._count)
        return found[:end]

    def has_word(self, word: str) -> bool:
        _, ends, first = self._series.words
        return first.get(word, ends[-1]) < ends[self._count] - 1

    def has_words(self, wanted: str) -> bool:
        """As `dictation.has_words` would say of the whole text."""
        words = words_in(wanted)
        if not words:
            return wanted.strip() in self.text
        whole, ends, _ = self._series.words
        is_possible = all(map(self.has_word, words))
        return is_possible and whole.rfind(f" {' '.join(words)} ", 0, ends[self._count]) >= 0
